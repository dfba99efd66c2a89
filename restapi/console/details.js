// The tabs of a connector that only show a list.

import { get, path, resultOf } from './api.js';
import { h } from './dom.js';
import { clock, exact } from './format.js';
import { badge, card, empty, loaded, pager } from './parts.js';

const tones = new Map([['error', 'bad'], ['order', 'warn'], ['batch', 'good']]);

function eventRow(event) {
  return h('tr', { key: `${event.time} ${event.worker}` },
    h('td.whole', { title: event.time }, clock(event.time)),
    h('td', null, badge({ label: event.kind, tone: tones.get(event.kind) ?? 'rest' })),
    h('td.whole', null, event.worker),
    h('td.rest-of-row', null, event.message));
}

export function activityTab() {
  const section = (title, wanted) => {
    const paged = pager(10);
    return (log) => card(title, null, loaded(log, ({ events }) => {
      const found = events.filter(wanted).reverse();
      if (!found.length) return empty('None since its workers started.');
      return paged(['Time', 'Kind', 'Worker', 'What happened'], found, eventRow);
    }));
  };
  const sections = [section('Errors, moves and orders', (e) => e.kind !== 'batch'),
    section('Recent batches', (e) => e.kind === 'batch')];
  return { view: (_overview, _connector, { log }) => sections.map((view) => view(log)) };
}

export function ignoredTab() {
  const paged = pager(25);
  const row = ([field, times]) =>
    h('tr', { key: field }, h('td', null, h('code', null, field)), h('td.number', null, exact(times)));
  return {
    view: (_overview, _connector, { log }) => card('Fields that no column takes', null, loaded(log, ({ counts }) => {
      const fields = Object.entries(counts.ignored_fields ?? {}).sort((a, b) => b[1] - a[1]);
      if (!fields.length) return empty('No field has been ignored since its workers started.');
      return [paged(['Field', '#Times ignored'], fields, row),
        empty('To keep one, add a column of its name, or set table.evolve.')];
    })),
  };
}

export function configTab(name) {
  const paged = pager(100);
  const row = ([key, value]) =>
    h('tr.tall', { key }, h('td.half', null, h('code', null, key)), h('td', null, h('pre', null, value)));
  let result;
  return {
    async load() {
      result = await resultOf(get(path`connectors/${name}/config`));
    },
    view: () => card('Config', null, loaded(result, (config) => paged(['Key', 'Value'], Object.entries(config), row))),
  };
}
