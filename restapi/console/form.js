// The form for a new connector, or for the config of one that exists.

import { call, path, resultOf } from './api.js';
import { redraw, refresh } from './app.js';
import { toast } from './dialog.js';
import { h } from './dom.js';
import { Draft } from './draft.js';
import { field, fieldID } from './fields.js';
import { count } from './format.js';
import { badge, button, card, empty, heading, loaded, notice } from './parts.js';
import { previewCard } from './preview.js';

const firstKeys = ['name', 'topics', 'clickhouse.url', 'clickhouse.database', 'clickhouse.table', 'clickhouse.user',
  'clickhouse.password', 'format'];

export function formPage(name) {
  const title = name ? `Edit ${name}` : 'New connector';
  const draft = new Draft();
  let saving, saveError;

  async function save() {
    if (saving) return;
    saving = true;
    redraw();
    const config = draft.config();
    const { value, error } = await resultOf(name
      ? call('PUT', path`connectors/${name}/config`, { body: config })
      : call('POST', 'connectors', { body: { name: config.name, config } }));
    if (value) {
      toast(`Saved ${value.name}.`);
      await refresh();
      location.hash = path`#/connectors/${value.name}`;
    }
    saving = false;
    saveError = error;
    redraw();
  }

  const saveButton = () =>
    button(name ? 'Save' : 'Create connector', save, { class: 'primary', 'aria-disabled': saving && 'true' });
  const form = (definitions) => h('div.split', null,
    fields(draft, definitions, Boolean(name)),
    h('div.stack.aside', null, checkCard(draft, saveButton()),
      saveError && notice('bad', 'Not saved', saveError.message), previewCard(draft)));
  return {
    title,
    load: async () => draft.keys?.value || draft.open(name),
    view: ({ admin }) => [heading(h('h1', null, title)),
      admin ? loaded(draft.keys, form) : empty('Only an admin can change connectors.')],
  };
}

function fields(draft, definitions, editing) {
  const byName = new Map(definitions.filter((d) => !d.name.includes('*')).map((d) => [d.name, d]));
  const rest = [...byName.values()].filter((d) => !firstKeys.includes(d.name));
  const group = (title, members, ...more) => {
    const set = members.filter((d) => d.name !== 'connector.class' && draft.values.get(d.name)).length;
    return h('details.group', { key: title }, h('summary', null, title, set > 0 && h('span.tag', null, `${set} set`)),
      h('div.stack', null, members.map((d) => field(draft, d)), more));
  };
  const others = [...draft.values.keys()].filter((key) => !byName.has(key)).map((key) => ({ name: key }));
  return h('section.card', null,
    h('div.padded.stack', null, firstKeys.map((key) => field(draft, byName.get(key), editing && key === 'name'))),
    [...Map.groupBy(rest, (d) => d.group)].map(([title, members]) => group(title, members)),
    group('Columns and other keys', others, addKeyForm(draft, definitions.filter((d) => d.name.includes('*')))));
}

function addKeyForm(draft, patterns) {
  function onsubmit(event) {
    event.preventDefault();
    const key = event.target.elements.added.value.trim();
    event.target.reset();
    if (key && !draft.values.has(key)) draft.set(key, '');
    reveal(key);
  }
  const inputProps = {
    name: 'added', 'aria-label': 'Key to add', placeholder: 'column.user_id.from', autocomplete: 'off',
  };
  return h('form.field', { key: ' adder', onsubmit },
    h('div.actions', null,
      h('input', inputProps),
      h('button', null, 'Add key')),
    h('small', null, `Put a name in place of the star: ${patterns.map((d) => d.name).join(', ')}.`));
}

function reveal(key) {
  const control = document.getElementById(fieldID(key));
  control?.closest('details')?.setAttribute('open', '');
  control?.focus();
}

function checkCard(draft, saveButton) {
  const problems = draft.problems();
  const valid = draft.check?.value && !problems.length;
  const warning = problems.length ? `${count(problems.length, 'thing')} to do` : 'Not checked';
  const outcome = valid ? { label: 'Ready', tone: 'good' } : { label: warning, tone: 'warn' };
  const item = ({ key, message }) =>
    h('li', null, button(key, () => reveal(key), { class: 'link' }), h('pre', null, message));
  const status = h('span', { role: 'status' }, badge(draft.pending ? { label: 'Checking…', tone: 'rest' } : outcome));
  return card('Check', [status, button('Check again', () => draft.recheck()), saveButton],
    loaded(draft.check, () =>
      (valid ? empty('The config, the topics and the tables pass.') : h('ul.problems', null, problems.map(item)))));
}
