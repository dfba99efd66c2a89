import { chart } from './chart.js';
import { h } from './dom.js';
import { duration, short } from './format.js';
import { lagOf } from './health.js';

export function tile(label, value, ...notes) {
  return h('div.card.tile', null, h('h2', null, label), h('strong', null, value),
    notes.map((note) => (typeof note === 'string' ? h('small', null, note) : note)));
}

// flowTiles shows the figures of one connector, or their sum over all.
export function flowTiles(figures, series) {
  const oldest = figures.lag_seconds ? `; the oldest is ${duration(figures.lag_seconds)} old` : '';
  return [
    tile('Rows a second', short(figures.rows_per_second), 'over the last 10 s', chart(series.rate, 'flow')),
    tile('Lag', lagOf(figures), `records${oldest}`, chart(series.lag, 'lag')),
  ];
}
