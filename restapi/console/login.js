import { logIn } from './api.js';
import { refresh } from './app.js';
import { h } from './dom.js';

let tried = false;

async function submit(event) {
  event.preventDefault();
  const { login, secret } = event.target.elements;
  logIn(login.value.trim(), secret.value);
  tried = true;
  await refresh();
}

export function loginForm(error) {
  return h('form.card.padded.stack.login', { onsubmit: submit },
    h('h1', null, 'Log in'),
    h('label.field', null, 'Name',
      h('input', { name: 'login', autocomplete: 'username', mounted: (input) => input.focus() }),
      h('small', null, 'A token needs no name.')),
    h('label.field', null, 'Password or token',
      h('input', { name: 'secret', type: 'password', required: true, autocomplete: 'current-password' })),
    (tried || error.status === 403) && h('p.problem', { role: 'alert' }, error.message),
    h('button.primary', null, 'Log in'));
}
