import { replay } from './actions.js';
import { get, path, resultOf } from './api.js';
import { redraw } from './app.js';
import { h } from './dom.js';
import { count, partitionName } from './format.js';
import { button, card, empty, loaded, table } from './parts.js';

const pageSize = 25;
const timeoutSeconds = 60;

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
    h('td', null, h('pre.cause', null, deadLetter.error)),
    h('td.half', null, bytes('Key', deadLetter.key), bytes('Value', deadLetter.value),
      (deadLetter.headers ?? []).map((header) => bytes(`Header ${header.name}`, header.value))));
}

// Listing reads the dead-letter topic, so it is done on request and not on every poll.
export function deadLettersTab(name) {
  let result, requested;
  async function read(from) {
    requested = true;
    const route = path`connectors/${name}/dead-letters?from=${from}&limit=${pageSize + 1}`;
    result = await resultOf(get(route, timeoutSeconds));
    redraw();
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
      if (!requested) read(0);
      const controls = [button('Reload', () => read(0)),
        result?.value?.length > 0 && button('Replay', () => replay(name), { class: 'primary' })];
      return card('Dead letters', controls, loaded(result, list));
    },
  };
}
