// The form's field for one config key, made from the worker's definition of it.

import { h } from './dom.js';

const multiline = /^format\.schema$|\.tls\.(ca|cert|key)$/;
// Validation logs in to the servers. A half-typed address would be sent the password, and a half-typed
// password counts as a failed login. So these keys and all passwords are validated only when the field is left.
const checkedWhenLeft = /(url|brokers|user|\.id|region)$/;

export const fieldID = (key) => `key-${encodeURIComponent(key)}`;

// The definitions write `code` in backticks.
const documentation = (text) => text.split('`').map((part, i) => (i % 2 ? h('code', null, part) : part));

export function field(draft, definition, locked) {
  const { name } = definition;
  const id = fieldID(name);
  const errors = draft.values.has(name) ? draft.checked.get(name)?.errors ?? [] : [];
  const props = { id, disabled: locked, 'aria-invalid': errors.length > 0 && 'true', 'aria-describedby': `${id}-help` };
  return h('div.field', { key: name },
    h('label', { for: id }, h('code', null, name)),
    control(draft, definition, props),
    h('div', { id: `${id}-help` }, errors.map((error) => h('p.problem', null, error)),
      h('small', null, documentation(definition.documentation ?? ''))));
}

function control(draft, { name, type, default_value: fallback }, props) {
  const value = draft.values.get(name) ?? '';
  const set = (event) => draft.set(name, event.target.value);
  const choices = type === 'BOOLEAN' ? ['true', 'false'] : draft.checked.get(name)?.recommended_values ?? [];
  if (choices.length) {
    const option = (choice) =>
      h('option', { key: choice, value: choice }, choice || (fallback ? `default: ${fallback}` : 'not set'));
    return h('select', { ...props, value, onchange: set }, [...new Set(['', ...choices, value])].map(option));
  }
  const event = type === 'PASSWORD' || checkedWhenLeft.test(name) ? 'onchange' : 'oninput';
  const text = { ...props, value, [event]: set, placeholder: fallback, spellcheck: 'false', autocomplete: 'off' };
  if (multiline.test(name) || value.includes('\n')) return h('textarea', { ...text, rows: 4 });
  return h('input', type === 'PASSWORD' ? { ...text, type: 'password', autocomplete: 'new-password' } : text);
}
