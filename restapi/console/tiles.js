import { chart } from './chart.js';
import { h } from './dom.js';
import { duration, short } from './format.js';
import { lagOf } from './health.js';

export function tile(label, value, ...notes) {
  return h('div.card.tile', null, h('h2', null, label), h('strong', null, value),
    notes.map((note) => (typeof note === 'string' ? h('small', null, note) : note)));
}

// flowTiles shows the metrics of one connector, or their sum over all.
export function flowTiles(metrics, series) {
  const oldest = metrics.lag_seconds ? `; the oldest is ${duration(metrics.lag_seconds)} old` : '';
  return [
    tile('Rows a second', short(metrics.rows_per_second), 'over the last 10 s', chart(series.rate, 'flow')),
    tile('Lag', lagOf(metrics), `records${oldest}`, chart(series.lag, 'lag')),
  ];
}
