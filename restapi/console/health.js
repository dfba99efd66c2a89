// Sums up a connector's status in one label, with advice on what to do.

import { duration, short } from './format.js';

const standstillSeconds = 3;

// The worst comes first.
const kinds = Object.fromEntries([
  ['In doubt', 'bad',
    'Millrace cannot tell whether a block landed, and will not guess. Run its SQL, then resolve the batch.'],
  ['Failed', 'bad', 'Fix the cause, and loading goes on by itself. Partitions that it does not touch keep flowing.'],
  ['Unassigned', 'warn',
    'Some partitions have no worker. That passes in seconds; if not, start a worker or undo a drain.'],
  ['Retrying', 'warn', 'Millrace keeps trying, and nothing is lost. Check the server that the error names.'],
  ['Stalled', 'warn', 'Nothing has failed yet, and nothing is lost. Loading goes on by itself once the wait ends.'],
  ['Pausing', 'rest', 'Its pending batches are settling first.'],
  ['Stopping', 'rest', 'Its pending batches are settling first.'],
  ['Deleting', 'rest', 'Its pending batches are settling first.'],
  ['Starting', 'rest'],
  ['Waiting', 'rest'],
  ['Flowing', 'good'],
  ['Idle', 'good'],
  ['Paused', 'rest'],
  ['Stopped', 'rest'],
].map(([label, tone, advice], rank) =>
  [label, { label, tone, advice, rank, needsAttention: tone === 'bad' || tone === 'warn' }]));

const transitions = { PAUSED: kinds.Pausing, STOPPED: kinds.Stopping, DELETED: kinds.Deleting };
const expectedCauses = ['backlog', 'batch.max.ms', 'rate.max.rows', 'paused'];

// problemOf returns undefined if nothing is wrong.
function problemOf(c) {
  if (c.in_doubt) return kinds['In doubt'];
  if (c.state === 'FAILED') return kinds.Failed;
  if (c.state === 'UNASSIGNED' || c.cause === 'unassigned') return kinds.Unassigned;
  if (c.cause === 'error') return kinds.Retrying;
  return isExpected(c.cause) ? undefined : kinds.Stalled;
}

export const isExpected = (cause) => !cause || expectedCauses.includes(cause);

export function healthOf(c) {
  if (c.state === 'PAUSED') return kinds.Paused;
  if (c.state === 'STOPPED') return kinds.Stopped;
  const problem = problemOf(c);
  const transition = transitions[c.target];
  if (transition && problem) return { ...problem, label: `${transition.label}, ${problem.label.toLowerCase()}` };
  if (transition || problem) return transition ?? problem;
  if (!c.lag_known && !c.lag) return kinds.Starting;
  // The rate covers ten seconds, so it outlasts the flow.
  const standsStill = c.stalled_seconds >= standstillSeconds && c.last_insert_seconds >= standstillSeconds;
  if (c.rows_per_second > 0 && !standsStill) return kinds.Flowing;
  return c.lag > 0 ? kinds.Waiting : kinds.Idle;
}

export const stallOf = (c) => (c.stalled_seconds >= 1 ? ` for ${duration(c.stalled_seconds)}` : '');

export function lagOf(c) {
  if (c.lag_known) return short(c.lag);
  return c.lag ? `≥ ${short(c.lag)}` : 'unknown';
}

export function oldestOf(c) {
  if (!c.lag_seconds_known) return c.lag_seconds ? `≥ ${duration(c.lag_seconds)}` : 'unknown';
  return c.lag_seconds ? duration(c.lag_seconds) : '–';
}

export const lastInsertOf = (c) =>
  (c.last_insert_seconds === null ? 'unknown' : `${duration(c.last_insert_seconds)} ago`);
