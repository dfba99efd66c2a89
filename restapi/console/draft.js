// A config that is being written, with the worker's validation and preview of it.

import { call, get, keepDigits, path, resultOf } from './api.js';
import { redraw } from './app.js';

const plugin = 'ClickHouseSink';
const debounceMillis = 400;

export class Draft {
  values = new Map([['connector.class', plugin]]);
  // keys is the result of loading the keys' definitions. checked holds each key's validation, by name.
  keys = null;
  checked = new Map();
  // check and preview are results, as resultOf gives them. They are out of date while pending is set.
  check = null;
  preview = null;
  pending = false;
  #timer;
  #calls;

  // With a name, it starts from that connector's config.
  async open(name) {
    const [keys, config] = await Promise.all([
      resultOf(get(`connector-plugins/${plugin}/config`)),
      name && resultOf(get(path`connectors/${name}/config`)),
    ]);
    this.keys = config?.error ? config : keys;
    for (const [key, value] of Object.entries(config?.value ?? {})) this.values.set(key, value);
    if (this.keys.value) this.#validate();
  }

  config() {
    return Object.fromEntries([...this.values].filter(([, value]) => value !== ''));
  }

  set(key, value) {
    this.values.set(key, value);
    this.recheck();
  }

  recheck() {
    this.pending = true;
    this.#calls?.abort();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#validate(), debounceMillis);
    redraw();
  }

  problems() {
    return [...this.checked.values()].flatMap(({ name, errors }) => errors.map((message) => ({ key: name, message })));
  }

  async #validate() {
    const { signal } = (this.#calls = new AbortController());
    const config = { 'connector.class': plugin, ...this.config() };
    const check = await resultOf(call('PUT', `connector-plugins/${plugin}/config/validate`, { body: config, signal }));
    if (signal.aborted) return;
    this.check = check;
    if (check.value) this.checked = new Map(check.value.configs.map(({ value }) => [value.name, value]));
    redraw();
    const preview = (config.topics || config['topics.regex'])
      && await resultOf(call('POST', 'preview', { body: { config, limit: 10 }, signal, reviver: keepDigits }));
    if (signal.aborted) return;
    Object.assign(this, { preview, pending: false });
    redraw();
  }
}
