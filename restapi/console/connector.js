// One connector: its errors first, then its metrics, then a tab of details.

import { pause, rebalance, remove, resume } from './actions.js';
import { get, path, resultOf } from './api.js';
import { heldBatches } from './batches.js';
import { activityTab, configTab, ignoredTab } from './details.js';
import { h } from './dom.js';
import { exact, short } from './format.js';
import { healthOf, lastInsertOf, stallOf } from './health.js';
import { seriesOf } from './history.js';
import { deadLetterCounter, deadLettersTab } from './deadletters.js';
import { partitionsTab } from './partitions.js';
import { badge, button, heading, notice } from './parts.js';
import { flowTiles, tile } from './tiles.js';

// A tab is { view(overview, connector, { log, batches }), load() }; load is optional.
const tabs = new Map([
  ['partitions', ['Partitions', partitionsTab]],
  ['activity', ['Activity', activityTab]],
  ['dead-letters', ['Dead letters', deadLettersTab]],
  ['ignored', ['Ignored fields', ignoredTab]],
  ['config', ['Config', configTab]],
]);

export function connectorPage(name, wanted) {
  const current = tabs.has(wanted) ? wanted : 'partitions';
  const deadLetters = deadLetterCounter(name);
  const tab = tabs.get(current)[1](name, deadLetters);
  let log, batches;
  return {
    title: name,
    async load() {
      deadLetters.load();
      [log, batches] = await Promise.all([
        resultOf(get(path`connectors/${name}/log`)),
        resultOf(get(path`connectors/${name}/batches`)),
        tab.load?.(),
      ]);
    },
    view(overview) {
      const c = overview.connectors.find((other) => other.name === name);
      if (!c) {
        return notice('rest', `There is no connector ${name}`, null, h('a', { href: '#/' }, 'See those that exist.'));
      }
      const health = healthOf(c);
      return [
        heading([h('h1', null, name), badge(health)], overview.admin && actions(c)),
        health.advice
          ? notice(health.tone, health.label + stallOf(c), c.trace, health.advice)
          : c.trace && notice('rest', health.label, c.trace),
        h('div.stack', null, heldBatches(name, batches?.value ?? [], overview.admin)),
        tiles(c, log?.value?.counts, deadLetters),
        h('nav.tabs.underlined', { 'aria-label': 'Details' }, [...tabs].map(([id, [label]]) =>
          h('a', { href: path`#/connectors/${name}/${id}`, 'aria-current': id === current && 'page' }, label))),
        h('div.stack', { key: current }, tab.view(overview, c, { log, batches })),
      ];
    },
  };
}

function actions({ name, target }) {
  return [
    target === 'RUNNING'
      ? button('Pause', () => pause(name))
      : button('Resume', () => resume(name), { class: 'primary' }),
    button('Rebalance', () => rebalance(name)),
    h('a.button', { href: path`#/edit/${name}` }, 'Edit'),
    button('Delete', () => remove(name)),
  ];
}

function tiles(c, counts, deadLetters) {
  const since = 'since its workers started';
  return h('div.tiles', null, flowTiles(c, seriesOf(c.name)), counts
    ? tile('Rows loaded', short(counts.rows), since,
      `Batches: ${exact(counts.batches)} · Retries: ${exact(counts.retries)}`,
      `Rows filtered: ${exact(counts.filtered)}`, `Last insert: ${lastInsertOf(c)}`)
    : tile('Rows loaded', '–'), deadLetters.tile());
}
