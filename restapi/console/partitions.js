import { skip } from './actions.js';
import { get, path, settle } from './api.js';
import { bar } from './chart.js';
import { h } from './dom.js';
import { exact, partitionName } from './format.js';
import { badge, button, card, empty, loaded, pager, search } from './parts.js';
import { placement } from './placement.js';

const pageSize = 25;

function standing({ state, error }) {
  if (state === 'FAILED') return { label: 'Failed', tone: 'bad' };
  if (state === 'PAUSED') return { label: 'Paused', tone: 'rest' };
  if (state === 'UNASSIGNED') return { label: 'Unassigned', tone: 'warn' };
  return error ? { label: 'Retrying', tone: 'warn' } : { label: 'Running', tone: 'good' };
}

export function partitionsTab(name) {
  const filter = search('Filter by topic or worker');
  const paged = pager(pageSize);
  let result;

  const row = (p, most, skippable) => h('tr', { key: partitionName(p) },
    h('td', null, h('span.name', null, partitionName(p)), p.error && h('pre.cause.clipped', { title: p.error }, p.error)),
    h('td', null, badge(standing(p))),
    h('td.whole', null, p.worker || '–'),
    h('td.number', null, exact(p.offset)),
    h('td.number', null, p.lag === null ? 'unknown' : exact(p.lag)),
    h('td.trend', null, bar(p.lag / most, 'lag')),
    h('td.number', null, skippable && p.state === 'FAILED'
      && button('Skip', () => skip(name, p), { class: 'small', 'aria-label': `Skip what blocks ${partitionName(p)}` })));

  const list = (partitions, skippable) => {
    const found = partitions.filter((p) => filter.matches(partitionName(p), p.worker));
    if (!found.length) return empty('No partitions.');
    // A list that fits one page keeps its order. A longer one must bring the worst to its first page.
    found.sort((a, b) => !a.error - !b.error || (found.length > pageSize ? b.lag - a.lag : 0));
    const most = Math.max(...found.map((p) => p.lag));
    return paged(['Partition', 'State', 'Worker', '#Offset', '#Lag', '', ''], found, (p) => row(p, most, skippable(p)));
  };

  return {
    async load() {
      result = await settle(get(path`connectors/${name}/partitions`));
    },
    view: (overview, connector, { batches }) => {
      // What holds up a batch is resolved, not skipped.
      const batched = new Set((batches?.value ?? []).filter((b) => b.error).flatMap((b) => b.ranges.map(partitionName)));
      const skippable = (p) => overview.admin && !batched.has(partitionName(p));
      return [card('Lag by partition', filter.input(), loaded(result, (partitions) => list(partitions, skippable))), placement(overview, [connector])];
    },
  };
}
