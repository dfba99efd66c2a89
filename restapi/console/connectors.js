// The first page: does data flow, and if not, why?

import { path } from './api.js';
import { app } from './app.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { count, exact, short, sum } from './format.js';
import { healthOf, lagOf, lastInsertOf, oldestOf, stallOf } from './health.js';
import { seriesOf, total } from './history.js';
import { badge, card, connectorLink, empty, pager, search } from './parts.js';
import { placement } from './placement.js';
import { flowTiles, tile } from './tiles.js';

const shownProblems = 3;

export function connectorsPage() {
  const filter = search('Filter by name or state');
  const paged = pager(25);
  const list = (connectors) => {
    const found = connectors.filter((c) => filter.matches(c.name, c.health.label));
    if (!connectors.length) return empty('A connector loads Kafka topics into ClickHouse tables.');
    if (!found.length) return empty('No connector matches.');
    const columns = ['Connector', 'State', '#Rows/s', '', '#Lag', '', '#Oldest', '#Last insert', '#Partitions'];
    return paged(columns, found, row);
  };
  return {
    title: 'Connectors',
    view(overview) {
      // Those that run well sort together, or rows would jump as their traffic comes and goes.
      const sortKey = (c) => (c.health.needsAttention ? c.health.rank : 100 + Number(c.target !== 'RUNNING'));
      const connectors = overview.connectors.map((c) => ({ ...c, health: healthOf(c) }));
      connectors.sort((a, b) => sortKey(a) - sortKey(b));
      const newButton = overview.admin && h('a.button.primary', { href: '#/new' }, 'New connector');
      return [
        !app.error && !overview.error && headline(connectors),
        tiles(connectors, overview.workers),
        card('Connectors', [filter.input(), newButton], list(connectors)),
        placement(overview, overview.connectors),
      ];
    },
  };
}

function headline(connectors) {
  const unhealthy = connectors.filter((c) => c.health.needsAttention);
  const [tone, title] = summarize(connectors, unhealthy);
  return h('section.notice.headline', { class: tone },
    h('h1', { 'aria-live': 'polite' }, title),
    unhealthy.slice(0, shownProblems).map((c) => h('div.attention', { key: c.name },
      h('div', null,
        h('p', null, h('strong', null, c.name), ` ${c.health.label.toLowerCase()}${stallOf(c)}`),
        c.trace && h('pre.cause.clipped', null, c.trace),
        h('small', null, c.health.advice)),
      h('a.button', { href: path`#/connectors/${c.name}`, 'aria-label': `Open ${c.name}` }, 'Open'))),
    unhealthy.length > shownProblems
      && h('small', null, `The other ${exact(unhealthy.length - shownProblems)} come first in the list below.`));
}

function summarize(connectors, unhealthy) {
  const inactive = connectors.filter((c) => c.target !== 'RUNNING').length;
  const aside = inactive ? `; ${count(inactive, 'connector')} paused or stopped` : '';
  if (unhealthy.length) {
    const need = unhealthy.length === 1 ? 'needs' : 'need';
    return [unhealthy[0].health.tone,
      `${exact(unhealthy.length)} of ${count(connectors.length, 'connector')} ${need} attention`];
  }
  if (!connectors.length) return ['rest', 'No connectors yet'];
  const some = (label) => connectors.some((c) => c.health.label === label);
  if (some('Flowing')) return ['good', `Data is flowing${aside}`];
  const settling = connectors.find((c) => c.target !== 'RUNNING' && c.state === 'RUNNING');
  if (settling) return ['rest', `${settling.health.label} ${settling.name}`];
  if (inactive === connectors.length) return ['rest', 'Every connector is paused or stopped'];
  if (connectors.some((c) => c.lag > 0)) return ['rest', `Records are waiting${aside}`];
  if (connectors.some((c) => !c.lag_known && c.partitions) || some('Starting')) {
    return ['rest', `The lag is not known yet${aside}`];
  }
  return ['good', `Caught up, and waiting for records${aside}`];
}

function tiles(connectors, workers) {
  const totals = {
    rows_per_second: sum(connectors, (c) => c.rows_per_second),
    lag: sum(connectors, (c) => c.lag),
    lag_known: connectors.every((c) => c.lag_known || !c.partitions),
    lag_seconds: Math.max(0, ...connectors.map((c) => c.lag_seconds)),
    lag_seconds_known: connectors.every((c) => c.lag_seconds_known || !c.partitions),
  };
  const countBy = (items, labelOf) =>
    [...Map.groupBy(items, labelOf)].map(([name, group]) => `${exact(group.length)} ${name}`).join(', ');
  const workerState = (w) => (w.unreachable && 'unreachable') || (w.draining && 'draining') || 'working';
  return h('div.tiles', null,
    flowTiles(totals, total),
    tile('Connectors', exact(connectors.length), countBy(connectors, (c) => c.health.label.toLowerCase())),
    tile('Workers', exact(workers.length), countBy(workers, workerState)));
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
    h('td.number', null, oldestOf(c)),
    h('td.number', null, lastInsertOf(c)),
    h('td.number', null, exact(c.partitions)));
}
