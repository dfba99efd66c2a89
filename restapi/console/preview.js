// The rows that a draft would make of its topic's newest records.

import { h } from './dom.js';
import { count, partitionName } from './format.js';
import { card, empty, loaded } from './parts.js';

const shownRows = 50;
const origin = (record) => `${partitionName(record)} at ${record.offset}`;

export function previewCard({ preview, pending }) {
  const body = preview && preview.error?.status !== 400
    ? loaded(preview, result)
    : empty('Once the topics and ClickHouse can be reached, their newest records show here as rows. '
      + 'Nothing is written.');
  return card('Preview', preview?.value && h('small', null, `from ${count(preview.value.sampled, 'record')}`),
    h('div', { class: pending && 'stale' }, body));
}

function result({ sampled, rows, errors, ignored_fields: ignored, filtered, create_table: create }) {
  if (!sampled) return empty('The topics hold no records yet.');
  const fields = Object.keys(ignored);
  return [
    [...Map.groupBy(rows.slice(0, shownRows), (row) => row.table)].map(([name, members]) => rowTable(name, members)),
    h('div.padded.stack', null,
      errors.map((error) => h('p.problem', null, `${origin(error)}: ${error.error}`)),
      fields.length > 0 && h('small', null, `Fields that no column takes: ${fields.join(', ')}`),
      filtered > 0 && h('small', null, `The filter drops ${count(filtered, 'row')}.`),
      create && [h('p', null, 'The table does not exist. This one would fit:'), h('pre.code', null, create)]),
  ];
}

function rowTable(name, rows) {
  const columns = [...new Set(rows.flatMap(({ row }) => Object.keys(row)))];
  const cell = (value) => h('td', null, h('code', null, typeof value === 'string' ? value : JSON.stringify(value)));
  return h('div.scroll', null, h('table.rows', null,
    h('caption', null, name),
    h('thead', null, h('tr', null, columns.map((column) => h('th', { scope: 'col' }, column)))),
    h('tbody', null,
      rows.map((row) => h('tr', { title: origin(row) }, columns.map((column) => cell(row.row[column])))))));
}
