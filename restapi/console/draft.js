// A config that is being written, and what the worker makes of it.

import { call, get, keepDigits, path, settle } from './api.js';
import { redraw } from './app.js';

const plugin = 'ClickHouseSink';
const pauseMillis = 400;

export class Draft {
  values = new Map([['connector.class', plugin]]);
  // keys is the settled list of definitions. checked holds the worker's word on each key, by name.
  keys = null;
  checked = new Map();
  // check and preview are settled calls. They are out of date while pending is set.
  check = null;
  preview = null;
  pending = false;
  #timer;
  #calls;

  // With a name, it starts from that connector's config.
  async open(name) {
    const [keys, config] = await Promise.all([
      settle(get(`connector-plugins/${plugin}/config`)),
      name && settle(get(path`connectors/${name}/config`)),
    ]);
    this.keys = config?.error ? config : keys;
    for (const [key, value] of Object.entries(config?.value ?? {})) this.values.set(key, value);
    if (this.keys.value) this.#examine();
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
    this.#timer = setTimeout(() => this.#examine(), pauseMillis);
    redraw();
  }

  problems() {
    return [...this.checked.values()].flatMap(({ name, errors }) => errors.map((message) => ({ key: name, message })));
  }

  async #examine() {
    const { signal } = (this.#calls = new AbortController());
    const config = { 'connector.class': plugin, ...this.config() };
    const check = await settle(call('PUT', `connector-plugins/${plugin}/config/validate`, { body: config, signal }));
    if (signal.aborted) return;
    this.check = check;
    if (check.value) this.checked = new Map(check.value.configs.map(({ value }) => [value.name, value]));
    redraw();
    const preview = (config.topics || config['topics.regex'])
      && await settle(call('POST', 'preview', { body: { config, limit: 10 }, signal, reviver: keepDigits }));
    if (signal.aborted) return;
    Object.assign(this, { preview, pending: false });
    redraw();
  }
}
