// The components that pages share.

import { path } from './api.js';
import { redraw } from './app.js';
import { h } from './dom.js';
import { exact } from './format.js';

export const button = (label, onclick, props) => h('button', { type: 'button', onclick, ...props }, label);
export const badge = ({ label, tone }) => h('span.badge', { class: tone }, label);
export const empty = (...text) => h('p.empty', null, text);
export const connectorLink = (name) => h('a.name', { href: path`#/connectors/${name}` }, name);
export const heading = (title, ...rest) => h('div.heading', null, title, h('div.actions', null, rest));
export const card = (title, controls, ...body) =>
  h('section.card', null, heading(h('h2', null, title), controls), body);

export function notice(tone, title, cause, advice, ...rest) {
  return h('section.notice', { class: tone }, h('h2', null, title), cause && h('pre.cause', null, cause),
    advice && h('p', null, advice), rest);
}

// A column is its title, with a leading # if it holds numbers.
export function table(columns, rows) {
  const head = (title) => h('th', { scope: 'col', class: title[0] === '#' && 'number' }, title.replace(/^#/, ''));
  return h('div.scroll', null,
    h('table', null, h('thead', null, h('tr', null, columns.map(head))), h('tbody', null, rows)));
}

// loaded shows a result of resultOf, or that there is none yet.
export function loaded(result, view) {
  if (!result) return empty('Loading…');
  return result.error ? h('p.empty.problem', null, result.error.message) : view(result.value);
}

// pager keeps a place in a long list, so that only one page of it is ever drawn.
export function pager(size) {
  let first = 0;
  const turn = (label, to, possible) => button(label, () => {
    if (possible) first = to;
    redraw();
  }, { 'aria-disabled': !possible && 'true' });
  return (columns, items, row) => {
    if (first >= items.length) first = 0;
    const last = Math.min(first + size, items.length);
    return [
      table(columns, items.slice(first, last).map(row)),
      items.length > size && h('div.pager', null, `${exact(first + 1)}–${exact(last)} of ${exact(items.length)}`,
        turn('Previous', first - size, first > 0), turn('Next', last, last < items.length)),
    ];
  };
}

// search keeps a filter's text.
export function search(label) {
  let text = '';
  const oninput = (event) => {
    text = event.target.value.trim().toLowerCase();
    redraw();
  };
  return {
    input: () =>
      h('input', { type: 'search', placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/', oninput }),
    matches: (...fields) => fields.some((field) => field.toLowerCase().includes(text)),
  };
}
