// What is on the screen, and the loop that keeps it current.

import { get, logOut, resultOf } from './api.js';
import { patch } from './dom.js';
import { remember } from './history.js';

const pollMillis = 2000;

// A page is { title, view(overview), load() }; load is optional, and never throws.
export const app = { page: null, overview: null, updatedAt: null, error: null };

let frame, timer;
let latestRefresh = 0;

export function start(view) {
  frame = view;
  document.addEventListener('visibilitychange', refreshIfVisible);
}

export function redraw() {
  patch(document.getElementById('app'), frame());
}

// refresh loads and draws the page, and schedules the next refresh. If a later call has started
// meanwhile, it drops its reply, so that old data does not replace newer data.
export async function refresh() {
  clearTimeout(timer);
  const thisRefresh = ++latestRefresh;
  const loading = app.page.load?.();
  const { value, error } = await resultOf(get('overview'));
  if (thisRefresh !== latestRefresh) return;
  app.error = error;
  if (value) {
    Object.assign(app, { overview: value, updatedAt: new Date() });
    remember(value);
  } else if (needsLogin()) {
    app.overview = null;
    logOut();
  }
  redraw();
  if (loading) await loading.then(redraw);
  if (thisRefresh === latestRefresh && !needsLogin()) timer = setTimeout(refreshIfVisible, pollMillis);
}

function refreshIfVisible() {
  if (!document.hidden) refresh();
}

export const needsLogin = () => [401, 403].includes(app.error?.status);
