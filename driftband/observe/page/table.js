// The table of streams. It holds every listed stream, and draws the first few hundred.

const ROWS_DRAWN = 300;

function alertTags(row) {
  const severities = new Map(row.open.map((alert) => [alert.kind, "warning"]));
  row.open.filter((alert) => alert.severity === "page").forEach((alert) => severities.set(alert.kind, "page"));
  const tags = [...severities].map(([kind, severity]) =>
    element("span", { className: `tag ${severity}`, title: `open ${severity}` }, kind),
  );
  return tags.length || !row.alerts ? tags : [element("span", { className: "past" }, `${count(row.alerts)} resolved`)];
}

const linkTo = (stream) => `#stream=${encodeURIComponent(stream)}`;

// `worst` is the direction of the first click: 1 puts the smallest first.
const COLUMNS = [
  { key: "stream", title: "Stream", worst: 1, cell: (r) => [element("a", { href: linkTo(r.stream) }, r.stream)] },
  { key: "concern", title: "Alerts", worst: -1, cell: alertTags, hint: "Open alerts, past alerts, then low coverage" },
  {
    key: "coverage",
    title: "Coverage",
    worst: 1,
    cell: (r) => [percent(r.coverage)],
    hint: "Labels inside their interval",
  },
  {
    key: "mean_width",
    title: "Width",
    worst: -1,
    cell: (r) => [figure(r.mean_width)],
    hint: "Mean of the bounded intervals",
  },
  {
    key: "match_rate",
    title: "Matched",
    worst: 1,
    cell: (r) => [percent(r.match_rate)],
    hint: "Predictions that met a label",
  },
  { key: "labels", title: "Labels", worst: -1, cell: (r) => [count(r.labels)] },
];

class Table {
  constructor() {
    Object.assign(this, { streams: [], total: 0, chosen: null, key: "concern", direction: -1 });
    for (const column of COLUMNS) {
      const button = element("button", { title: column.hint ?? "", onclick: () => this.sortBy(column) }, column.title);
      byId("headings").append(element("th", {}, button));
    }
  }

  sortBy({ key, worst }) {
    Object.assign(this, { key, direction: key === this.key ? -this.direction : worst });
    this.draw();
  }

  draw() {
    const { key, direction } = this;
    const compare = ({ [key]: a }, { [key]: b }) =>
      (a == null) - (b == null) || direction * (a < b ? -1 : a > b ? 1 : 0);
    const drawn = [...this.streams].sort(compare).slice(0, ROWS_DRAWN);
    byId("rows").replaceChildren(...drawn.map((row) => this.row(row)));
    COLUMNS.forEach((column, index) => {
      byId("headings").children[index].ariaSort =
        column.key !== key ? null : direction > 0 ? "ascending" : "descending";
    });

    const among = this.total > this.streams.length ? `the worst ${count(this.streams.length)} of ` : "";
    const first = drawn.length < this.streams.length ? `First ${drawn.length} of ` : "";
    byId("listed").textContent = `${first}${among}${count(this.total)} ${this.total === 1 ? "stream" : "streams"}`;
  }

  row(row) {
    const cells = COLUMNS.map((column) => element("td", {}, ...column.cell(row)));
    cells[0].title = row.stream;
    cells[2].title = `${count(row.covered)} of ${count(row.judged)}; the target is ${levelName(row.level)}`;
    const onclick = () => (location.hash = linkTo(row.stream));
    return element("tr", { onclick, ariaCurrent: String(row.stream === this.chosen) }, ...cells);
  }
}
