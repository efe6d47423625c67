// Users' text reaches the page only through `element`, as text nodes.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
const NONE = "–";
const count = (value) => value.toLocaleString("en-US");
const percent = (share) => (share == null ? NONE : `${(100 * share).toFixed(1)}%`);
const levelName = (level) => `${+(100 * level).toPrecision(6)}%`;
// A table without times is numbered by row, which would read as the first days of 1970.
const isRowNumber = (ms) => Math.abs(ms) < 1e9;
const moment = (ms) =>
  isRowNumber(ms)
    ? `at ${count(ms)}`
    : new Date(ms)
        .toISOString()
        .replace("T", " ")
        .replace(/(\.000)?Z/, "");

function figure(value, digits = 3) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  const notation = size >= 1e6 && digits <= 3 ? "compact" : "standard";
  return value.toLocaleString("en-US", { notation, maximumSignificantDigits: digits });
}
