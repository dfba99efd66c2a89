// What is on the screen, and the loop that keeps it current.

import { get, logOut, settle } from './api.js';
import { patch } from './dom.js';
import { remember } from './history.js';

const pollMillis = 2000;

// A page is { title, view(overview), load() }; load is optional, and never throws.
export const app = { page: null, overview: null, heard: null, error: null };

let frame, timer;
let round = 0;

export function start(view) {
  frame = view;
  document.addEventListener('visibilitychange', () => document.hidden || refresh());
}

export function redraw() {
  patch(document.getElementById('app'), frame());
}

// refresh overtakes any earlier one, whose late reply must not replace newer figures.
export async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const loading = app.page.load?.();
  const { value, error } = await settle(get('overview'));
  if (mine !== round) return;
  app.error = error;
  if (value) {
    Object.assign(app, { overview: value, heard: new Date() });
    remember(value);
  } else if (needsLogin()) {
    app.overview = null;
    logOut();
  }
  redraw();
  if (loading) await loading.then(redraw);
  if (mine === round && !needsLogin()) timer = setTimeout(() => document.hidden || refresh(), pollMillis);
}

export const needsLogin = () => [401, 403].includes(app.error?.status);
