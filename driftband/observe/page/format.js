// Numbers and times as text.

const NONE = "–";
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const count = (value) => value.toLocaleString("en-US");
const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
const levelName = (level) => `${+(100 * level).toPrecision(6)}%`;

// Only all or nothing reads as 100% or 0%.
function percent(share) {
  if (share == null) return NONE;
  return `${(share > 0 && share < 1 ? clamp(100 * share, 0.1, 99.9) : 100 * share).toFixed(1)}%`;
}

// Times this small are counts, such as a table's row numbers, and not the first days of 1970.
const isCount = (ms) => Math.abs(ms) < 1e9;
const isoText = (ms) => new Date(ms).toISOString().replace("T", " ");
const moment = (ms) => (isCount(ms) ? `ts ${count(ms)}` : isoText(ms).replace(/(\.000)?Z/, ""));
const duration = (seconds) =>
  seconds < 120
    ? `${Math.round(seconds)} s`
    : seconds < 7200
      ? `${Math.round(seconds / 60)} min`
      : `${Math.round(seconds / 3600)} h`;

function figure(value, digits = 3) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  const notation = size >= 1e6 && digits <= 3 ? "compact" : "standard";
  return value.toLocaleString("en-US", { notation, maximumSignificantDigits: digits });
}

// With its whole part in full, and enough digits to show how far it is from the nearest of `others`.
function exact(value, ...others) {
  if (!value) return figure(value);
  const gaps = others.filter((other) => other != null && other !== value).map((other) => Math.abs(other - value));
  const place = Math.floor(Math.log10(Math.abs(value)));
  const digits = Math.max(place < 15 ? place + 1 : 0, place + 2 - Math.floor(Math.log10(Math.min(...gaps))));
  return figure(value, clamp(digits, 4, 17));
}

function boundsText(lower, upper, ...others) {
  const [low, high] = [exact(lower, upper, ...others), exact(upper, lower, ...others)];
  if (lower == null) return upper == null ? "unbounded" : `at most ${high}`;
  return upper == null ? `at least ${low}` : `${low} to ${high}`;
}

// Short, unless that would give two ticks the same text or move one.
function valueTicks(values) {
  const step = Math.abs(values[1] - values[0]) || Infinity;
  let digits = 3;
  while (digits < 17 && values.some((value) => Math.abs(value.toPrecision(digits) - value) > step / 100)) digits++;
  return values.map((value) => figure(value, digits));
}

function timeTicks(times, stepMs) {
  if (times.every(isCount)) return times.map(count);
  const [from, to] = stepMs >= 864e5 ? [0, 10] : stepMs >= 6e4 ? [5, 16] : stepMs >= 1e3 ? [11, 19] : [11, 23];
  return times.map((ms) => isoText(ms).slice(from, to));
}

const seriesName = ({ model, horizon, level }) =>
  [model, horizon == null ? null : `horizon ${horizon}`, levelName(level)].filter((part) => part != null).join(", ");
