// The first page: does data flow, and if not, why?

import { path } from './api.js';
import { app } from './app.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { count, duration, exact, short, sum } from './format.js';
import { healthOf, lagOf, stallOf } from './health.js';
import { seriesOf, total } from './history.js';
import { badge, card, connectorLink, empty, pager, search } from './parts.js';
import { placement } from './placement.js';
import { flowTiles, tile } from './tiles.js';

const shownTroubles = 3;

export function connectorsPage() {
  const filter = search('Filter by name or state');
  const paged = pager(25);
  const list = (connectors) => {
    const found = connectors.filter((c) => filter.matches(c.name, c.health.label));
    if (!found.length) return empty(connectors.length ? 'No connector matches.' : 'A connector loads Kafka topics into ClickHouse tables.');
    return paged(['Connector', 'State', '#Rows/s', '', '#Lag', '', '#Oldest', '#Partitions'], found, row);
  };
  return {
    title: 'Connectors',
    view(overview) {
      // Flowing and idle ones sort together, or rows would jump as their traffic comes and goes.
      const place = ({ health }) => (health.troubled ? health.rank : { good: 100, rest: 101 }[health.tone]);
      const connectors = overview.connectors.map((c) => ({ ...c, health: healthOf(c) })).sort((a, b) => place(a) - place(b));
      return [
        !app.error && !overview.error && verdict(connectors),
        tiles(connectors, overview.workers),
        card('Connectors', [filter.input(), overview.admin && h('a.button.primary', { href: '#/new' }, 'New connector')], list(connectors)),
        placement(overview, overview.connectors),
      ];
    },
  };
}

function verdict(connectors) {
  const troubled = connectors.filter((c) => c.health.troubled);
  const [tone, title] = summarize(connectors, troubled);
  return h('section.notice.verdict', { class: tone },
    h('h1', { 'aria-live': 'polite' }, title),
    troubled.slice(0, shownTroubles).map((c) => h('div.trouble', { key: c.name },
      h('div', null,
        h('p', null, h('strong', null, c.name), ` ${c.health.label.toLowerCase()}${stallOf(c)}`),
        c.trace && h('pre.cause.clipped', null, c.trace),
        h('small', null, c.health.advice)),
      h('a.button', { href: path`#/connectors/${c.name}`, 'aria-label': `Open ${c.name}` }, 'Open'))),
    troubled.length > shownTroubles && h('small', null, `The other ${exact(troubled.length - shownTroubles)} come first in the list below.`));
}

function summarize(connectors, troubled) {
  const resting = connectors.filter((c) => c.health.tone === 'rest').length;
  const aside = resting ? `; ${count(resting, 'connector')} paused or stopped` : '';
  if (troubled.length) {
    const need = troubled.length === 1 ? 'needs' : 'need';
    return [troubled[0].health.tone, `${exact(troubled.length)} of ${count(connectors.length, 'connector')} ${need} attention`];
  }
  if (!connectors.length) return ['rest', 'No connectors yet'];
  if (resting === connectors.length) return ['rest', 'Every connector is paused or stopped'];
  return ['good', (connectors.some((c) => c.health.label === 'Flowing') ? 'Data is flowing' : 'Caught up, and waiting for records') + aside];
}

function tiles(connectors, workers) {
  const figures = {
    rows_per_second: sum(connectors, (c) => c.rows_per_second),
    lag: sum(connectors, (c) => c.lag),
    lag_known: connectors.every((c) => c.lag_known || !c.partitions),
    lag_seconds: Math.max(0, ...connectors.map((c) => c.lag_seconds)),
  };
  const tally = (items, word) => [...Map.groupBy(items, word)].map(([name, group]) => `${exact(group.length)} ${name}`).join(', ');
  const standing = (w) => (w.unreachable && 'unreachable') || (w.draining && 'draining') || 'working';
  return h('div.tiles', null,
    flowTiles(figures, total),
    tile('Connectors', exact(connectors.length), tally(connectors, (c) => c.health.label.toLowerCase())),
    tile('Workers', exact(workers.length), tally(workers, standing)));
}

function row(c) {
  const series = seriesOf(c.name);
  return h('tr', { key: c.name },
    h('td', null, connectorLink(c.name)),
    h('td', null, badge(c.health)),
    h('td.number', null, short(c.rows_per_second)),
    h('td.trend', null, chart(series.rate, 'flow')),
    h('td.number', null, lagOf(c)),
    h('td.trend', null, chart(series.lag, 'lag')),
    h('td.number', null, c.lag_seconds ? duration(c.lag_seconds) : '–'),
    h('td.number', null, exact(c.partitions)));
}
