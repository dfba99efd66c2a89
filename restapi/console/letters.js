import { replay } from './actions.js';
import { get, path, settle } from './api.js';
import { redraw } from './app.js';
import { h } from './dom.js';
import { count, partitionName } from './format.js';
import { button, card, empty, loaded, table } from './parts.js';

const pageSize = 25;
const patienceSeconds = 60;

function bytes(label, shown) {
  if (!shown) return null;
  const form = shown.base64 ? ', in base64' : '';
  return [h('small', null, `${label} (${count(shown.size, 'byte')}${form})`), h('pre.code', null, shown.text ?? shown.base64)];
}

// A line that /v0/events quarantined has this partition, and an offset that means nothing.
const noPartition = 2 ** 31 - 1;

function origin(letter) {
  const [name, place] = letter.partition === noPartition ? [letter.topic, 'sent over HTTP'] : [partitionName(letter), `offset ${letter.offset}`];
  return [h('span.name', null, name), h('small', null, place)];
}

function row(letter) {
  return h('tr.tall', { key: letter.position },
    h('td.whole', null, origin(letter),
      letter.replays > 0 && h('small', null, `failed ${count(letter.replays, 'replay')}`)),
    h('td', null, h('pre.cause', null, letter.error)),
    h('td.half', null, bytes('Key', letter.key), bytes('Value', letter.value),
      (letter.headers ?? []).map((header) => bytes(`Header ${header.name}`, header.value))));
}

// Listing reads the dead-letter topic, so it is done on request and not on every poll.
export function lettersTab(name) {
  let result, asked;
  async function read(from) {
    asked = true;
    result = await settle(get(path`connectors/${name}/dead-letters?from=${from}&limit=${pageSize + 1}`, patienceSeconds));
    redraw();
  }
  const list = (letters) => (letters.length ? [
    table(['Origin', 'Why', 'Record'], letters.slice(0, pageSize).map(row)),
    letters.length > pageSize && h('div.pager', null, button('Next', () => read(letters[pageSize].position))),
  ] : empty('No dead letter waits.'));
  return {
    view({ admin }) {
      if (!admin) return card('Dead letters', null, empty('Dead letters hold messages, so only an admin can read them.'));
      if (!asked) read(0);
      const controls = [button('Reload', () => read(0)), result?.value?.length > 0 && button('Replay', () => replay(name), { class: 'primary' })];
      return card('Dead letters', controls, loaded(result, list));
    },
  };
}
