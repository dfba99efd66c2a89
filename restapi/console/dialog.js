import { h, patch } from './dom.js';

const toastMillis = 6000;
let toastTimer;

// confirm resolves to whether the operator agreed. Focus starts on Cancel.
export function confirm({ title, body, verb, danger }) {
  const dialog = document.getElementById('dialog');
  const close = (answer) => () => dialog.close(answer);
  patch(dialog, h('div.stack', { key: title },
    h('h2', { id: 'dialog-title' }, title),
    [body].flat().map((part) => (typeof part === 'string' ? h('p', null, part) : part)),
    h('div.actions', null,
      h('button', { autofocus: true, onclick: close('') }, verb ? 'Cancel' : 'Close'),
      verb && h('button', { class: danger ? 'danger' : 'primary', onclick: close('yes') }, verb))));
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}

export function toast(text) {
  const element = document.getElementById('toast');
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), toastMillis);
}
