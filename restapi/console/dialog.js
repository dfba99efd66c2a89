import { h, patch } from './dom.js';

const toastMillis = 6000;
let toastTimer;

// confirm resolves to whether the operator agreed. Focus starts on Cancel.
export function confirm({ title, body, verb, danger }) {
  const dialog = document.getElementById('dialog');
  let resolve;
  const answer = new Promise((settle) => { resolve = settle; });
  // The browser sends the close event a frame later, by when the operator may have pressed the next button.
  const close = (agreed) => () => {
    dialog.close();
    resolve(agreed);
  };
  patch(dialog, h('div.stack', { key: title },
    h('h2', { id: 'dialog-title' }, title),
    [body].flat().map((part) => (typeof part === 'string' ? h('p', null, part) : part)),
    h('div.actions', null,
      h('button', { autofocus: true, onclick: close(false) }, verb ? 'Cancel' : 'Close'),
      verb && h('button', { class: danger ? 'danger' : 'primary', onclick: close(true) }, verb))));
  // Escape closes it too. If it is open, the event is a late one from the dialog before.
  dialog.onclose = () => {
    if (!dialog.open) resolve(false);
  };
  dialog.showModal();
  return answer;
}

export function toast(text) {
  const element = document.getElementById('toast');
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), toastMillis);
}
