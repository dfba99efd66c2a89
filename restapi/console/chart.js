import { h } from './dom.js';
import { short } from './format.js';

const minSpanMillis = 10_000;

// chart draws points from zero up, with the latest at the right.
export function chart(points, tone) {
  const latest = points.at(-1)?.time;
  const span = Math.max(latest - points[0]?.time, minSpanMillis);
  const peak = Math.max(0, ...points.map((p) => p.value));
  const x = (p) => (100 - (100 * (latest - p.time)) / span).toFixed(1);
  const y = (p) => (29 - (26 * p.value) / (peak || 1)).toFixed(1);
  const line = points.map((p) => `${x(p)},${y(p)}`).join(' ');
  const shape = { viewBox: '0 0 100 30', preserveAspectRatio: 'none' };
  return h('svg.chart', { class: tone, ...shape, role: 'img', 'aria-label': `Recent peak: ${short(peak)}` },
    line && h('path.area', { d: `M${x(points[0])},30 ${line} 100,30Z` }),
    line && h('path.line', { d: `M${line}` }));
}

// bar shows a share from 0 to 1, as an illustration of the number beside it.
export const bar = (share, tone) => h('span.bar', { class: tone, vars: { share: Math.min(share || 0, 1) } });
