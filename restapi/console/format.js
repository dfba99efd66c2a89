const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const time = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });

export const exact = (n) => whole.format(n);
export const short = (n) => compact.format(n < 10 ? n : Math.round(n));
export const clock = (date) => time.format(new Date(date));
export const count = (n, noun) => `${exact(n)} ${noun}${n === 1 ? '' : 's'}`;
export const mebibytes = (n) => `${exact(Math.round(n / 2 ** 20))} MiB`;
export const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
export const partitionName = (p) => `${p.topic}/${p.partition}`;

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}
