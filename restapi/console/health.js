// Sums up a connector's status in one label, with advice on what to do.

import { duration, short } from './format.js';

const stallSeconds = 15;

// The worst comes first.
const kinds = Object.fromEntries([
  ['In doubt', 'bad',
    'Millrace cannot tell whether a block landed, and will not guess. Run its SQL, then resolve the batch.'],
  ['Failed', 'bad', 'Fix the cause, and loading goes on by itself. Partitions that it does not touch keep flowing.'],
  ['Unassigned', 'warn',
    'Some partitions have no worker. That passes in seconds; if not, start a worker or undo a drain.'],
  ['Retrying', 'warn', 'Millrace keeps trying, and nothing is lost. Check the server that the error names.'],
  ['Stalled', 'warn',
    'Records wait and no error is known. Look for a slow insert in ClickHouse, or a worker whose memory is full.'],
  ['Settling', 'rest', 'Its pending batches are settling first.'],
  ['Flowing', 'good'],
  ['Idle', 'good'],
  ['Paused', 'rest'],
  ['Stopped', 'rest'],
].map(([label, tone, advice], rank) =>
  [label, { label, tone, advice, rank, needsAttention: tone === 'bad' || tone === 'warn' }]));

export function healthOf(c) {
  if (c.in_doubt) return kinds['In doubt'];
  if (c.state === 'FAILED') return kinds.Failed;
  if (c.state === 'UNASSIGNED') return kinds.Unassigned;
  if (c.state === 'PAUSED') return kinds.Paused;
  if (c.state === 'STOPPED') return kinds.Stopped;
  const stalled = c.stalled_seconds >= stallSeconds;
  if (c.target !== 'RUNNING' && !stalled) return kinds.Settling;
  if (c.trace) return kinds.Retrying;
  if (stalled) return kinds.Stalled;
  return c.rows_per_second > 0 || c.lag > 0 ? kinds.Flowing : kinds.Idle;
}

export const stallOf = (c) => (c.stalled_seconds >= 1 ? ` for ${duration(c.stalled_seconds)}` : '');

export function lagOf(c) {
  if (c.lag_known) return short(c.lag);
  return c.lag ? `≥ ${short(c.lag)}` : 'unknown';
}
