// The batches that may have landed and do not settle, with what helps to decide on them.

import { choices, resolve } from './actions.js';
import { h } from './dom.js';
import { clock, count, exact, partitionName } from './format.js';
import { badge, button, card, empty } from './parts.js';

const shownBatches = 5;
const shownRanges = 12;

export function heldBatches(name, batches, admin) {
  const held = batches.filter((b) => b.error).sort((a, b) => (b.state === 'in-doubt') - (a.state === 'in-doubt'));
  return [
    held.slice(0, shownBatches).map((b) => h('div', { key: b.id }, batchCard(name, b, admin))),
    held.length > shownBatches && empty(`${exact(held.length - shownBatches)} more are held; millrace resolve --all decides on many at once.`),
  ];
}

function batchCard(name, batch, admin) {
  const ranges = batch.ranges.slice(0, shownRanges).map((r) => `${partitionName(r)} at ${r.from}–${r.to - 1}`).join(', ');
  const doubted = batch.state === 'in-doubt';
  const blocks = (batch.blocks ?? []).filter((block) => (doubted ? block.doubt : block.sql));
  const details = blocks.map((block) => blockView(name, batch, block, admin));
  return card(`Batch ${batch.id}`, badge(doubted ? { label: 'In doubt', tone: 'bad' } : { label: 'Held', tone: 'warn' }),
    h('div.padded.stack', null,
      h('small', null, `Cut at ${clock(batch.time)} from ${count(batch.ranges.length, 'partition')}: ${ranges}`, batch.ranges.length > shownRanges && ', …'),
      doubted ? details : h('details', null,
        h('summary', null, 'It is sent again by itself. Decide by hand only if its cause cannot be fixed.'),
        h('div.stack', null, h('pre.cause', null, batch.error), details))));
}

function blockView(name, batch, block, admin) {
  return h('div.stack', { key: block.token },
    h('h3', null, `Did its block land in ${block.table}?`),
    (block.sql ?? []).map((sql) => h('pre.code', null, sql)),
    admin && h('div.choices', null, Object.entries(choices).map(([action, { verb, risk }]) =>
      h('div', null, button(verb, () => resolve(name, batch, block, action)), h('small', null, risk)))));
}
