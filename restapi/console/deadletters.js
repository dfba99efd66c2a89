import { replay } from './actions.js';
import { get, path, resultOf } from './api.js';
import { redraw } from './app.js';
import { h } from './dom.js';
import { count, exact, partitionName, short } from './format.js';
import { button, card, empty, loaded, table } from './parts.js';
import { tile } from './tiles.js';

const pageSize = 25;
const timeoutSeconds = 60;
const countEveryMillis = 5000;

function bytes(label, shown) {
  if (!shown) return null;
  const form = shown.base64 ? ', in base64' : '';
  return [h('small', null, `${label} (${count(shown.size, 'byte')}${form})`),
    h('pre.code', null, shown.text ?? shown.base64)];
}

// A line that /v0/events quarantined has this partition, and an offset that means nothing.
const noPartition = 2 ** 31 - 1;

function origin(deadLetter) {
  const [name, place] = deadLetter.partition === noPartition
    ? [deadLetter.topic, 'sent over HTTP']
    : [partitionName(deadLetter), `offset ${deadLetter.offset}`];
  return [h('span.name', null, name), h('small', null, place)];
}

function row(deadLetter) {
  return h('tr.tall', { key: deadLetter.position },
    h('td.whole', null, origin(deadLetter),
      deadLetter.replays > 0 && h('small', null, `failed ${count(deadLetter.replays, 'replay')}`)),
    h('td', null, h('pre.cause', null, deadLetter.error),
      deadLetter.loaded_into && h('small', null, `Already in ${deadLetter.loaded_into.join(', ')}`)),
    h('td.half', null, bytes('Key', deadLetter.key), bytes('Value', deadLetter.value),
      (deadLetter.headers ?? []).map((header) => bytes(`Header ${header.name}`, header.value))));
}

function describeReplay({ loaded, failed_again: failed, remaining }) {
  const done = `${exact(loaded)} loaded, ${exact(failed)} failed again`;
  return remaining > 0 ? `Replay under way: ${done}, ${exact(remaining)} to go` : `Last replay: ${done}`;
}

// deadLetterCounter keeps a connector's summary of dead letters current. Counting asks Kafka, so the
// page does not wait for it, and a count that is slow is repeated less often.
export function deadLetterCounter(name) {
  let due = 0;
  let reading = false;
  const counter = {
    result: null,
    async load() {
      const began = Date.now();
      if (reading || began < due) return;
      reading = true;
      counter.result = await resultOf(get(path`connectors/${name}/dead-letters/summary`, timeoutSeconds));
      reading = false;
      const replaying = counter.result.value?.replay?.remaining > 0;
      due = began + Math.max(replaying ? 0 : countEveryMillis, 10 * (Date.now() - began));
      redraw();
    },
    loadNow() {
      due = 0;
      counter.load();
    },
    tile() {
      const summary = counter.result?.value;
      if (!summary) return tile('Dead letters', '–', counter.result && 'could not be counted');
      return tile('Dead letters', short(summary.waiting), 'waiting', summary.replay && describeReplay(summary.replay));
    },
  };
  return counter;
}

// The list is read again when the counts change, and not on every poll.
export function deadLettersTab(name, counter) {
  let result, countsWhenRead;
  let shownFrom = 0;
  let latestRead = 0;
  async function read(from) {
    const thisRead = ++latestRead;
    shownFrom = from;
    const route = path`connectors/${name}/dead-letters?from=${from}&limit=${pageSize + 1}`;
    const reply = await resultOf(get(route, timeoutSeconds));
    if (thisRead !== latestRead) return;
    if (from > 0 && reply.value?.length === 0) return read(0);
    result = reply;
    redraw();
  }
  function reload() {
    counter.loadNow();
    read(0);
  }
  const list = (deadLetters) => (deadLetters.length ? [
    table(['Origin', 'Why', 'Record'], deadLetters.slice(0, pageSize).map(row)),
    deadLetters.length > pageSize && h('div.pager', null, button('Next', () => read(deadLetters[pageSize].position))),
  ] : empty('No dead letter waits.'));
  return {
    view({ admin }) {
      if (!admin) {
        return card('Dead letters', null, empty('Dead letters hold messages, so only an admin can read them.'));
      }
      const counts = JSON.stringify(counter.result?.value ?? null);
      if (counts !== countsWhenRead) {
        countsWhenRead = counts;
        read(shownFrom);
      }
      const controls = [button('Reload', reload),
        result?.value?.length > 0 && button('Replay', () => replay(name).then(reload), { class: 'primary' })];
      return card('Dead letters', controls, loaded(result, list));
    },
  };
}
