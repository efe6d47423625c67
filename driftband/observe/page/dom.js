// Building the page, and its link. All that a person chooses is in the link, so most controls are anchors.

const byId = (id) => document.getElementById(id);
const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

function linkWith(changes) {
  const link = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) value == null ? link.delete(name) : link.set(name, value);
  return `#${link}`;
}

// A change that `replaces` leaves no step for Back.
function choose(changes, replaces = false) {
  replaces ? location.replace(linkWith(changes)) : location.assign(linkWith(changes));
}

// Users' text reaches the page only through `element` and `fill`, as text nodes.
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value) made.setAttribute(name, value);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

const anchor = (changes, attributes, ...children) => element("a", { href: linkWith(changes), ...attributes }, children);
const note = (...children) => element("span", { class: "note" }, children);
const tag = (kind, text) => element("span", { class: `tag ${kind}` }, text);

// Changes only what differs, so a refresh keeps scroll positions, selected text, and focus, which follows `data-key`.
function fill(id, ...children) {
  const key = document.activeElement.dataset.key;
  patch(byId(id), element("div", {}, children));
  if (key && document.activeElement.dataset.key !== key)
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

function patch(parent, wanted) {
  const nodes = [...wanted.childNodes];
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(node);
    if (old.isEqualNode(node)) return;
    if (old.nodeName !== node.nodeName || !node.attributes) return old.replaceWith(node);
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) old.setAttribute(name, value);
    patch(old, node);
  });
}

// `sort` is a column's key, after a minus for descending order. Blanks come last.
function sorted(rows, sort) {
  const [key, direction] = [sort.replace("-", ""), sort.startsWith("-") ? -1 : 1];
  const compare = ({ [key]: a }, { [key]: b }) => (a == null) - (b == null) || direction * (a < b ? -1 : a > b ? 1 : 0);
  return rows.toSorted(compare);
}

// A column's `sort` is that of its first click, which puts the worst first. A phone leaves out the `minor` ones.
function table(columns, rows, { sort, resort, isChosen = () => false }) {
  const heading = ({ title, hint, minor, sort: first }) => {
    const key = first?.replace("-", "");
    const order = key && sort.replace("-", "") === key ? (sort === key ? "ascending" : "descending") : null;
    const next = order ? (sort === key ? `-${key}` : key) : first;
    const text = first ? anchor(resort(next), { title: hint }, title) : title;
    return element("th", { "aria-sort": order, class: minor && "minor" }, text);
  };
  const line = (row) =>
    element(
      "tr",
      { "aria-current": isChosen(row) },
      columns.map(({ cell, minor }) => element("td", { class: minor && "minor" }, cell(row))),
    );
  const head = element("thead", {}, element("tr", {}, columns.map(heading)));
  return element("table", {}, head, element("tbody", {}, rows.map(line)));
}
