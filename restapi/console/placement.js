// The picture of the workers and the partitions that each holds. A partition that moves is animated.

import { drain, undrain } from './actions.js';
import { bar } from './chart.js';
import { h } from './dom.js';
import { count, exact, mebibytes, short, sum } from './format.js';
import { heldBy, movedAt } from './history.js';
import { badge, button, card } from './parts.js';

const maxSquares = 1200;
const colours = 8;
const freshMillis = 8000;
const reducedMotion = matchMedia('(prefers-reduced-motion: reduce)');

export function placement(overview, connectors) {
  const colourOf = new Map(overview.connectors.map((c, i) => [c.name, `c${i % colours}`]));
  const all = sum(connectors, (c) => c.partitions);
  const step = Math.max(Math.ceil(all / maxSquares), 1);
  const drawn = new Map([...document.querySelectorAll('.square')].map((element) => [element.title, element]));
  const held = overview.workers.map((w) => connectors.flatMap((c) =>
    [...heldBy(c, w.id)].map((partition) => ({ connector: c.name, partition, colour: colourOf.get(c.name) }))));
  const unassigned = all - sum(held, (partitions) => partitions.length);
  const legend = [
    connectors.length > 1 && connectors.length <= colours
      && connectors.map((c) => h('span', null, h('i.swatch', { class: colourOf.get(c.name) }), c.name)),
    h('small', null, step === 1 ? 'A square is a partition.' : `A square is ${step} partitions.`,
      ' An outline marks a move.', unassigned > 0 && ` Not on any worker: ${exact(unassigned)}.`),
  ];
  return card('Workers and their partitions', null,
    h('div.workers', { class: all > 200 && 'dense' }, overview.workers.map((w, i) => h('div.worker', { key: w.id },
      title(w, overview),
      h('div.squares', { role: 'img', 'aria-label': count(held[i].length, 'partition') },
        held[i].filter((_, n) => n % step === 0).map((p) => square(p, w.id, drawn))),
      workerMetrics(w, held[i].length, connectors === overview.connectors)))),
    h('div.legend', null, legend));
}

function title(w, { admin, leader, workers }) {
  return h('div.heading', null,
    h('h3', { title: w.address }, w.id),
    w.id === leader && h('span.tag', null, 'Leader'),
    w.draining && badge({ label: w.partitions ? 'Draining' : 'Drained', tone: 'rest' }),
    w.unreachable && badge({ label: 'Unreachable', tone: 'bad' }),
    admin && h('div.actions', null, w.draining
      ? button('Undo drain', () => undrain(w), { class: 'small', 'aria-label': `Undo drain of ${w.id}` })
      : button('Drain', () => drain(w, workers), { class: 'small', 'aria-label': `Drain ${w.id}` })));
}

function workerMetrics(w, partitions, showTotals) {
  return h('div.worker-figures', null,
    h('small', null, count(partitions, 'partition')),
    showTotals && !w.unreachable && [
      h('small', null, `${short(w.rows_per_second)} rows/s`),
      h('small', { title: `Fetches and batches hold ${mebibytes(w.memory)} of ${mebibytes(w.budget)}` }, 'memory',
        bar(w.memory / w.budget, 'flow')),
    ]);
}

function square({ connector, partition, colour }, worker, drawn) {
  const name = `${connector}: ${partition}`;
  const old = drawn.get(name);
  const from = old && old.dataset.worker !== worker && !reducedMotion.matches && old.getBoundingClientRect();
  const fly = (element) => {
    const to = element.getBoundingClientRect();
    element.animate({ translate: [`${from.x - to.x}px ${from.y - to.y}px`, '0 0'] },
      { duration: 900, easing: 'ease-in-out' });
  };
  const fresh = Date.now() - movedAt(connector, partition) < freshMillis;
  return h('i.square', { key: name, title: name, 'data-worker': worker, class: fresh ? `${colour} moved` : colour,
    mounted: from && fly });
}
