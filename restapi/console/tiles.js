import { chart } from './chart.js';
import { h } from './dom.js';
import { short } from './format.js';
import { lagOf, oldestOf } from './health.js';

export function tile(label, value, ...notes) {
  return h('div.card.tile', null, h('h2', null, label), h('strong', null, value),
    notes.map((note) => (typeof note === 'string' ? h('small', null, note) : note)));
}

// flowTiles shows the metrics of one connector, or their sum over all.
export function flowTiles(metrics, series) {
  const oldest = metrics.lag ? `; age of the oldest: ${oldestOf(metrics)}` : '';
  return [
    tile('Rows a second', short(metrics.rows_per_second), 'over the last 10 s', chart(series.rate, 'flow')),
    tile('Lag', lagOf(metrics), `records${oldest}`, chart(series.lag, 'lag')),
  ];
}
