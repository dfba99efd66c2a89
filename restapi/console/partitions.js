import { skip } from './actions.js';
import { get, path, resultOf } from './api.js';
import { bar } from './chart.js';
import { h } from './dom.js';
import { exact, partitionName } from './format.js';
import { isExpected } from './health.js';
import { badge, button, card, empty, loaded, pager, search } from './parts.js';
import { placement } from './placement.js';

const pageSize = 25;

function stateBadge({ state, cause }) {
  if (state === 'FAILED') return { label: 'Failed', tone: 'bad' };
  if (state === 'PAUSED') return { label: 'Paused', tone: 'rest' };
  if (state === 'UNASSIGNED') return { label: 'Unassigned', tone: 'warn' };
  if (!cause) return { label: 'Running', tone: 'good' };
  if (isExpected(cause)) return { label: 'Waiting', tone: 'rest' };
  return { label: cause === 'error' ? 'Retrying' : 'Stalled', tone: 'warn' };
}

export function partitionsTab(name) {
  const filter = search('Filter by topic or worker');
  const paged = pager(pageSize);
  let result;

  const row = (p, maxLag, skippable) => h('tr', { key: partitionName(p) },
    h('td', null, h('span.name', null, partitionName(p)),
      p.error && h('pre.cause.clipped', { title: p.error }, p.error)),
    h('td', null, badge(stateBadge(p))),
    h('td.whole', null, p.worker || '–'),
    h('td.number', null, exact(p.offset)),
    h('td.number', null, p.lag === null ? 'unknown' : exact(p.lag)),
    h('td.trend', null, bar(p.lag / maxLag, 'lag')),
    h('td.number', null, skippable && p.state === 'FAILED'
      && button('Skip', () => skip(name, p),
        { class: 'small', 'aria-label': `Skip what blocks ${partitionName(p)}` })));

  const list = (partitions, skippable) => {
    const found = partitions.filter((p) => filter.matches(partitionName(p), p.worker));
    if (!found.length) return empty('No partitions.');
    // A list that fits one page keeps its order. A longer one must bring the worst to its first page.
    found.sort((a, b) => !a.error - !b.error || (found.length > pageSize ? b.lag - a.lag : 0));
    const maxLag = Math.max(...found.map((p) => p.lag));
    const columns = ['Partition', 'State', 'Worker', '#Offset', '#Lag', '', ''];
    return paged(columns, found, (p) => row(p, maxLag, skippable(p)));
  };

  return {
    async load() {
      result = await resultOf(get(path`connectors/${name}/partitions`));
    },
    view: (overview, connector, { batches }) => {
      // A partition that waits for a batch cannot be skipped. The operator resolves the batch instead.
      const failing = (batches?.value ?? []).filter((b) => b.error);
      const batched = new Set(failing.flatMap((b) => b.ranges.map(partitionName)));
      const skippable = (p) => overview.admin && !batched.has(partitionName(p));
      return [card('Lag by partition', filter.input(), loaded(result, (partitions) => list(partitions, skippable))),
        placement(overview, [connector])];
    },
  };
}
