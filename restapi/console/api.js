// Calls to the worker that served the page. A login lasts as long as the tab.

const loginKey = 'millrace.login';

export const loggedIn = () => sessionStorage.getItem(loginKey) !== null;
export const logOut = () => sessionStorage.removeItem(loginKey);

export function logIn(name, secret) {
  const basic = () => btoa(String.fromCharCode(...new TextEncoder().encode(`${name}:${secret}`)));
  sessionStorage.setItem(loginKey, name ? `Basic ${basic()}` : `Bearer ${encodeURIComponent(secret.trim())}`);
}

// path`connectors/${name}` keeps each value inside its own segment.
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

// keepDigits is a reviver for JSON.parse. It keeps the text of a number that JavaScript would round,
// so that JSON.stringify shows it exactly.
export const keepDigits = (_, value, context) =>
  typeof value === 'number' && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value;

// call throws an Error with the worker's message, and its status if it answered.
export async function call(method, route, { body, signal, reviver } = {}) {
  const headers = { 'Content-Type': 'application/json', 'X-Requested-With': 'console' };
  if (loggedIn()) headers.Authorization = sessionStorage.getItem(loginKey);
  let response, text;
  try {
    response = await fetch(`../${route}`, { method, headers, signal, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Error('The worker does not answer.');
  }
  const reply = response.headers.get('Content-Type')?.includes('json') ? JSON.parse(text, reviver) : null;
  if (response.ok) return reply;
  throw Object.assign(new Error(reply?.message ?? `HTTP ${response.status}`), { status: response.status });
}

export const get = (route, seconds = 8) => call('GET', route, { signal: AbortSignal.timeout(seconds * 1000) });

// resultOf never throws: it gives { value } or { error }.
export const resultOf = (promise) => promise.then((value) => ({ value }), (error) => ({ error }));
