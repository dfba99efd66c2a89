// The frame around the pages, and which page an address shows.

import { loggedIn, logOut } from './api.js';
import { app, needsLogin, redraw, refresh, start } from './app.js';
import { connectorPage } from './connector.js';
import { connectorsPage } from './connectors.js';
import { h } from './dom.js';
import { formPage } from './form.js';
import { clock } from './format.js';
import { loginForm } from './login.js';
import { button, notice } from './parts.js';
import { workersPage } from './workers.js';

const themeKey = 'millrace.theme';
const themes = ['system', 'light', 'dark'];
const root = document.documentElement;

function route() {
  const [section, name, tab] = location.hash.split('/').slice(1);
  if (section === 'workers') return workersPage();
  if (section === 'new') return formPage();
  if (section === 'edit' && name) return formPage(decodeURIComponent(name));
  if (section === 'connectors' && name) return connectorPage(decodeURIComponent(name), tab);
  return connectorsPage();
}

function navigate() {
  const previous = app.page;
  try {
    app.page = route();
  } catch {
    app.page = connectorsPage(); // the address has a broken escape
  }
  document.title = `${app.page.title} · Millrace`;
  redraw();
  if (previous && previous.title !== app.page.title) {
    scrollTo(0, 0);
    focusMain();
  }
  refresh();
}

const focusMain = () => document.querySelector('main').focus({ preventScroll: true });

function nextTheme() {
  root.dataset.theme = themes[(themes.indexOf(root.dataset.theme) + 1) % themes.length];
  localStorage.setItem(themeKey, root.dataset.theme);
  redraw();
}

function leave() {
  logOut();
  location.reload();
}

function header() {
  const onWorkers = location.hash === '#/workers';
  return h('header.top', null,
    button('Skip to content', focusMain, { class: 'skip' }),
    h('a.brand', { href: '#/' }, h('img', { src: 'icon.svg', alt: '' }), 'Millrace'),
    h('nav.tabs', { 'aria-label': 'Pages' },
      h('a', { href: '#/', 'aria-current': !onWorkers && 'page' }, 'Connectors'),
      h('a', { href: '#/workers', 'aria-current': onWorkers && 'page' }, 'Workers')),
    app.overview?.admin === false && h('span.tag', null, 'Read only'),
    app.overview && h('span.badge.plain', { class: app.error ? 'bad' : 'good' }, app.error ? 'Offline' : 'Live'),
    button(`Theme: ${root.dataset.theme}`, nextTheme, { class: 'quiet' }),
    loggedIn() && button('Log out', leave, { class: 'quiet' }));
}

function content() {
  if (needsLogin()) return loginForm(app.error);
  const { overview, error, updatedAt, page } = app;
  const age = updatedAt ? `The figures below are from ${clock(updatedAt)}. ` : '';
  return [
    error && notice('bad', 'No news from the cluster', error.message,
      `${age}Any other worker serves this console too.`),
    overview?.error && notice('bad', 'etcd does not answer, so loading waits', overview.error,
      'Nothing is lost. Loading goes on by itself once etcd has a quorum again.'),
    overview && h('div.stack', { key: page.title, class: error && 'stale' }, page.view(overview)),
  ];
}

root.dataset.theme = localStorage.getItem(themeKey) ?? themes[0];
start(() => [header(), h('main.stack', { tabindex: -1 }, content())]);
addEventListener('hashchange', navigate);
addEventListener('keydown', (event) => {
  const search = document.querySelector('input[type=search]');
  if (event.key === '/' && search && !event.target.matches('input, textarea, select')) {
    event.preventDefault();
    search.focus();
  }
});
navigate();
