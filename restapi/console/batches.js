// The batches that may have landed and do not settle, with what helps to decide on them.

import { choices, resolve } from './actions.js';
import { h } from './dom.js';
import { clock, count, exact, partitionName } from './format.js';
import { badge, button, card } from './parts.js';

const shownBatches = 20;
const shownRanges = 12;

export function heldBatches(name, batches, admin) {
  const held = batches.filter((b) => b.error).sort((a, b) => (b.state === 'in-doubt') - (a.state === 'in-doubt'));
  return held.length > 0 && card('Batches that may have landed',
    h('small', null, held.length > shownBatches && `${shownBatches} of `, exact(held.length)),
    held.slice(0, shownBatches).map((batch, i) => batchView(name, batch, admin, i === 0)));
}

function batchView(name, batch, admin, first) {
  const describe = (r) => `${partitionName(r)} at ${r.from}–${r.to - 1}`;
  const ranges = batch.ranges.slice(0, shownRanges).map(describe).join(', ');
  const doubted = batch.state === 'in-doubt';
  const blocks = (batch.blocks ?? []).filter((block) => (doubted ? block.doubt : block.sql));
  return h('details.group', { key: batch.id, open: first && doubted },
    h('summary', null, h('code', null, batch.id),
      badge(doubted ? { label: 'In doubt', tone: 'bad' } : { label: 'Retrying', tone: 'warn' })),
    h('div.stack', null,
      h('small', null, `Cut at ${clock(batch.time)} from ${count(batch.ranges.length, 'partition')}: ${ranges}`,
        batch.ranges.length > shownRanges && ', …'),
      !doubted && [h('pre.cause', null, batch.error),
        h('p', null, 'It is sent again by itself. Decide by hand only if its cause cannot be fixed.')],
      blocks.map((block) => blockView(name, batch, block, admin))));
}

function blockView(name, batch, block, admin) {
  return h('div.stack', { key: block.token },
    h('h3', null, `Did its block land in ${block.only ?? block.table}?`),
    block.doubt && h('pre.cause', null, block.doubt),
    block.summary && summaryView(block.summary),
    (block.sql ?? []).map((sql) => h('pre.code', null, sql)),
    admin && h('div.choices', null, Object.entries(choices).map(([action, { verb, risk }]) =>
      h('div', null, button(verb, () => resolve(name, batch, block, action)), h('small', null, risk)))));
}

function summaryView({ rows, ranges, tables, action, advice }) {
  const record = (place, { offset, time, value }) =>
    `${place}: offset ${offset}${time ? ` at ${time}` : ''}${value ? ` ${value}` : ''}`;
  return h('div.stack', null,
    h('p', null, `The block has ${count(rows, 'row')}.`),
    (ranges ?? []).slice(0, shownRanges).map((r) =>
      h('pre.cause', null, [partitionName(r), record('First', r.first), record('Last', r.last)].join('\n'))),
    ranges?.length > shownRanges && h('small', null, 'millrace resolve lists the other partitions.'),
    (tables ?? []).map(({ table, has, evidence }) => h('p', null,
      h('strong', null, has === 'unknown' ? `${table} may or may not have it` : `${table} has ${has} of it`),
      `: ${evidence}.`)),
    h('p.advice', null, action && h('strong', null, `This points to “${choices[action].verb}”. `), advice));
}
