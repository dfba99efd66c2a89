// Every command that the console can send, and the confirmation that comes before it.

import { call, get, path } from './api.js';
import { refresh } from './app.js';
import { confirm, toast } from './dialog.js';
import { h } from './dom.js';
import { count, partitionName, short } from './format.js';
import { table } from './parts.js';

const shownMoves = 50;
const cause = (text) => h('pre.cause', null, text);
let busy = false;

// command wraps a function that returns a message about what was done, or nothing if the operator
// declined. One runs at a time, so that a double click does not send a command twice.
const command = (steps) => async (...args) => {
  if (busy) return toast('The last command is still under way.');
  busy = true;
  try {
    const done = await steps(...args);
    if (done) toast(done);
  } catch (error) {
    const outcome = error.status ? 'That did not work' : 'Check whether the command took effect';
    await confirm({ title: outcome, body: cause(error.message) });
  }
  busy = false;
  await refresh();
};

export const pause = command(async (name) => {
  await call('PUT', path`connectors/${name}/pause`);
  return `Pausing ${name}.`;
});

export const resume = command(async (name) => {
  await call('PUT', path`connectors/${name}/resume`);
  return `Resuming ${name}.`;
});

export const remove = command(async (name) => {
  const body = 'Its config and secrets are deleted permanently. Its rows, dead letters and offsets stay.';
  if (!await confirm({ title: `Delete ${name}?`, body, verb: 'Delete', danger: true })) return;
  await call('DELETE', path`connectors/${name}`);
  location.hash = '#/';
  return `Deleted ${name}.`;
});

// Without a name, it is for the whole cluster.
export const rebalance = command(async (name) => {
  const route = name ? path`connectors/${name}/rebalance` : 'cluster/rebalance';
  const { moves } = await call('POST', `${route}?dry_run=true`);
  if (!moves.length) return 'No move would make the load more even.';
  const row = (m) => h('tr', null,
    [`${m.connector}: ${partitionName(m)}`, m.from, m.to].map((text) => h('td', null, text)),
    h('td.number', null, short(m.bytes_per_second)));
  const body = ['This is the plan for the load of this moment. Other partitions keep flowing.',
    table(['Partition', 'From', 'To', '#Bytes/s'], moves.slice(0, shownMoves).map(row))];
  if (!await confirm({ title: `Move ${count(moves.length, 'partition')}?`, body, verb: 'Rebalance' })) return;
  return `Moving ${count((await call('POST', route)).moves.length, 'partition')}.`;
});

export const drain = command(async (worker, workers) => {
  const last = !workers.some((other) => other.id !== worker.id && !other.draining);
  const body = 'No other worker takes partitions, so all loading will wait.';
  if (last && !await confirm({ title: `Drain ${worker.id}?`, body, verb: 'Drain', danger: true })) return;
  await call('PUT', path`cluster/workers/${worker.id}/drain`);
  return `Draining ${worker.id}.`;
});

export const undrain = command(async (worker) => {
  await call('DELETE', path`cluster/workers/${worker.id}/drain`);
  return `${worker.id} takes partitions again.`;
});

export const skip = command(async (name, p) => {
  const body = [
    cause(p.error),
    'A bad record becomes a dead letter, which can be replayed. The records of a gap are skipped permanently.',
  ];
  if (!await confirm({ title: `Skip what blocks ${partitionName(p)}?`, body, verb: 'Skip', danger: true })) return;
  const partitions = await get(path`connectors/${name}/partitions`);
  const now = partitions.find((other) => partitionName(other) === partitionName(p));
  if (now?.error !== p.error) return `Nothing was skipped: ${partitionName(p)} has changed meanwhile.`;
  await call('POST', path`connectors/${name}/partitions/${p.topic}/${p.partition}/skip`);
  return `${partitionName(p)} goes on.`;
});

export const replay = command(async (name) => {
  const body = 'Each one that passes the present config and table is loaded, once. '
    + 'The others become dead letters again.';
  if (!await confirm({ title: `Replay the dead letters of ${name}?`, body, verb: 'Replay' })) return;
  const { from, to } = await call('POST', path`connectors/${name}/dead-letters/replay`);
  return to > from ? 'The replay has begun.' : 'No dead letter waits.';
});

export const choices = {
  'assume-landed': {
    verb: 'Assume landed',
    risk: 'Right if all its rows are in the table. Any that are not will be lost.',
  },
  'resend-as-new': {
    verb: 'Resend as new',
    risk: 'Right if none of its rows is in the table. Any that are will be there twice.',
  },
  resend: {
    verb: 'Resend',
    risk: 'Right if ClickHouse still remembers its token, or never saw it. Otherwise rows can be doubled or lost.',
  },
};

export const resolve = command(async (name, batch, block, action) => {
  const { verb, risk } = choices[action];
  const body = [`Batch ${batch.id}, table ${block.table}.`, risk, 'This cannot be undone.'];
  if (!await confirm({ title: `${verb}?`, body, verb, danger: true })) return;
  await call('POST', path`connectors/${name}/batches/${batch.id}/resolve`, { body: { action, table: block.token } });
  return 'The block is resolved.';
});
