import { rebalance } from './actions.js';
import { h } from './dom.js';
import { clock, exact } from './format.js';
import { moves } from './history.js';
import { button, card, empty, heading, table } from './parts.js';
import { placement } from './placement.js';

const row = (move) => h('tr', null,
  [clock(move.time), move.from, move.to].map((text) => h('td', null, text)),
    h('td.number', null, exact(move.partitions)));

export const workersPage = () => ({
  title: 'Workers',
  view: (overview) => [
    heading(h('h1', null, 'Workers'), overview.admin && button('Rebalance', () => rebalance())),
    placement(overview, overview.connectors),
    card('Moves', null, moves.length
      ? table(['Time', 'From', 'To', '#Partitions'], moves.map(row))
      : empty('No partition has moved since this tab was opened.')),
  ],
});
