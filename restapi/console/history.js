// What this tab has seen so far: the points of the charts, and the partitions that moved.

import { sum } from './format.js';

const chartMillis = 120_000;
const keptMoves = 8;

export const total = { rate: [], lag: [] };
// The latest moves come first: { time, from, to, partitions }.
export const moves = [];

let byConnector = new Map();
// By connector, and then by partition: { worker, moved }. A partition that is moving keeps its last worker.
let holders = new Map();

export const seriesOf = (name) => byConnector.get(name) ?? { rate: [], lag: [] };
export const movedAt = (connector, partition) => holders.get(connector)?.get(partition)?.moved ?? 0;

export function* heldBy(connector, worker) {
  if (!Object.hasOwn(connector.held, worker)) return;
  for (const [topic, numbers] of Object.entries(connector.held[worker])) {
    for (const number of numbers) yield `${topic}/${number}`;
  }
}

export function remember({ connectors }) {
  const now = Date.now();
  extend(total, now, sum(connectors, (c) => c.rows_per_second), sum(connectors, (c) => c.lag));
  byConnector = new Map(connectors.map((c) => [c.name, extend(seriesOf(c.name), now, c.rows_per_second, c.lag)]));
  const newMoves = new Map();
  holders = new Map(connectors.map((c) => [c.name, trackMoves(c, now, newMoves)]));
  moves.unshift(...newMoves.values());
  moves.splice(keptMoves);
}

function extend(series, time, rate, lag) {
  for (const [points, value] of [[series.rate, rate], [series.lag, lag]]) {
    points.push({ time, value });
    while (points[0].time < time - chartMillis) points.shift();
  }
  return series;
}

function trackMoves(connector, time, newMoves) {
  const known = holders.get(connector.name) ?? new Map();
  for (const to of Object.keys(connector.held)) {
    for (const partition of heldBy(connector, to)) {
      const from = known.get(partition)?.worker;
      if (from === to) continue;
      known.set(partition, { worker: to, moved: from && time });
      if (!from) continue;
      const move = newMoves.get(`${from} ${to}`) ?? { time, from, to, partitions: 0 };
      move.partitions++;
      newMoves.set(`${from} ${to}`, move);
    }
  }
  return known;
}
