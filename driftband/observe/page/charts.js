// One series on three charts that share a time axis: labels in their band, rolling coverage, and width.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const BOLD_MISSES = 120;
const LEAST_DRAG = 6; // pixels

// The mean over about the last `window` judged labels, which never reaches back across a gap.
function rolling({ judged, gaps }, window, amountOf) {
  const [least, restarts] = [Math.min(window, sum(judged)) / 2, new Set(gaps)];
  let [first, seen, total] = [0, 0, 0];
  return judged.map((labels, row) => {
    if (restarts.has(row - 1)) [first, seen, total] = [row, 0, 0];
    seen += labels;
    total += amountOf(row);
    for (; seen - judged[first] >= window; first++) {
      seen -= judged[first];
      total -= amountOf(first);
    }
    return seen && seen >= least ? total / seen : null;
  });
}

// `rows` has the series' row for each point, or null where the line breaks.
function pointsOf(series, asErrors) {
  const { ts, label, value, lower, upper, covered, warmup, judged, misses } = series;
  const [gaps, regionMisses] = [new Set(series.gaps), new Set(series.region_misses)];
  const isMiss = (row) => row != null && !warmup[row] && (!covered[row] || regionMisses.has(row));
  const rows = ts.flatMap((_, row) => (gaps.has(row) && row < ts.length - 1 ? [row, null] : [row]));
  const column = (read) => rows.map((row) => (row == null ? null : read(row)));
  const placed = (values) => column((row) => (values[row] == null ? null : values[row] - (asErrors ? value[row] : 0)));
  // Long enough to expect ten misses, and to span many rows of a thinned series.
  const window = Number(Math.max(10 / (1 - series.level), sum(judged) / 100).toPrecision(1));
  const coverage = rolling(series, window, (row) => judged[row] - misses[row]);
  const sizes = series.classes && rolling(series, window, (row) => judged[row] * upper[row]);
  const width = (row) => (warmup[row] || lower[row] == null || upper[row] == null ? null : upper[row] - lower[row]);
  const bound = (values) => placed(values.map((value, row) => (warmup[row] ? null : value)));
  const points = { label: placed(label), lower: bound(lower), upper: bound(upper) };
  return {
    ...points,
    rows,
    window,
    ts: rows.map((row, index) => ts[row ?? rows[index - 1]]),
    miss: rows.map((row, index) => (isMiss(row) ? points.label[index] : null)),
    missedBy: column((row) => Math.max((lower[row] ?? -Infinity) - label[row], label[row] - (upper[row] ?? Infinity))),
    coverage: column((row) => coverage[row]),
    width: column((row) => (sizes ? sizes[row] : width(row))),
  };
}

// Several labels to a pixel would paint the chart solid.
function labelColour(plot) {
  const [first, last] = plot.series[0].idxs ?? [0, 0];
  return colour(last - first > 2 * plot.width ? "dense" : "ink");
}

// One label in ten misses by design. Where those would hide the line, only the farthest are drawn bold.
function drawMisses(plot, { ts, miss, missedBy }, first, last) {
  const rows = [];
  for (let row = first; row <= last; row++) if (miss[row] != null) rows.push(row);
  rows.sort((a, b) => missedBy[b] - missedBy[a]);
  const { ctx, bbox } = plot;
  ctx.save();
  const [own, joint] = [colour("miss"), colour("warning")];
  rows.forEach((row, rank) => {
    const [x, y] = [plot.valToPos(ts[row], "x", true), plot.valToPos(miss[row], "y", true)];
    if (x < bbox.left || x > bbox.left + bbox.width) return;
    ctx.fillStyle = missedBy[row] > 0 ? own : joint;
    ctx.globalAlpha = rank < BOLD_MISSES ? 1 : 0.1 + Math.min(0.7, (3 * BOLD_MISSES) / rows.length);
    ctx.beginPath();
    ctx.arc(x, y, (rank < BOLD_MISSES ? 2.5 : 1.2) * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
  });
  ctx.restore();
  return false;
}

function readout(series, points, index) {
  const row = points.rows[index] ?? points.rows[index - 1];
  const [label, value, lower, upper] = ["label", "value", "lower", "upper"].map((name) => series[name][row]);
  const verdict = series.warmup[row] ? "warm-up" : series.covered[row] ? "covered" : "missed";
  const parts = series.classes
    ? [["set of", count(upper)]]
    : [
        ["label", exact(label, lower, upper)],
        ["interval", boundsText(lower, upper, label)],
        ["prediction", exact(value, label, lower, upper)],
      ];
  return [
    element("span", {}, moment(series.ts[row])),
    element("b", { class: verdict === "missed" && "page" }, verdict),
    series.region_misses.includes(row) && element("b", { class: "warning" }, "region missed"),
    [...parts, ["coverage", percent(points.coverage[index])]].map(([name, text]) =>
      element("span", {}, note(name), " ", text),
    ),
  ];
}

// The plots last as long as the page, so new data disturbs neither the pointer nor the keyboard.
class Charts {
  constructor(container, onRange) {
    Object.assign(this, { container, onRange, plots: [] });
    new ResizeObserver(() => this.plots.forEach((plot) => plot.setSize(this.size(plot.height)))).observe(container);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.plots.forEach((plot) => plot.redraw(false));
    container.onkeydown = (event) => this.onKey(event);
  }

  size(height) {
    return { width: this.container.clientWidth, height };
  }

  show(series, { alerts, asErrors, hidden, range }) {
    if (this.timed !== !isCount(series.ts.at(-1))) this.build(!isCount(series.ts.at(-1)));
    const changed = series !== this.series || asErrors !== this.asErrors;
    const points = changed ? pointsOf(series, asErrors) : this.points;
    Object.assign(this, { series, asErrors, points, alerts });
    const { ts, window } = points;
    const span = sum(series.judged) > window ? `of the last ${count(window)} labels` : "so far";
    const charts = [
      [
        asErrors ? "Label minus prediction" : "Labels and their intervals",
        points.label,
        points.lower,
        points.upper,
        points.miss,
      ],
      [`Coverage ${span}`, points.coverage, ts.map(() => series.level)],
      [series.classes ? `Mean set size ${span}` : "Interval width", points.width],
    ];
    // An alert on silence comes after the last label.
    this.whole = [ts[0], Math.max(ts.at(-1), ...alerts.map((alert) => alert.ts))];
    const [min, max] = (this.range = range ?? this.whole);
    const margin = (max - min) / 200 || 1;
    this.plots.forEach((plot, index) => {
      const [title, ...columns] = charts[index];
      plot.root.previousSibling.textContent = title;
      plot.setData([ts, ...columns], false);
      plot.setScale("x", { min: min - margin, max: max + margin });
    });
    this.plots[0].root.parentNode.hidden = series.classes;
    ["labels", "band", "band", "misses"].forEach((name, index) => {
      const show = !hidden.includes(name);
      if (this.plots[0].series[index + 1].show !== show) this.plots[0].setSeries(index + 1, { show });
    });
    queueMicrotask(() =>
      this.keyedTs == null ? this.read(this.plots[1].cursor.idx) : this.pointAt(this.indexAt(this.keyedTs)),
    );
  }

  build(timed) {
    this.timed = timed;
    this.plots.splice(0).forEach((plot) => plot.destroy());
    this.container.replaceChildren();
    const line = (name, more) => ({
      stroke: () => colour(name),
      width: 1.25,
      points: { show: (plot) => plot.data[0].length < 3 },
      ...more,
    });
    const dots = { show: (plot, _, first, last) => drawMisses(plot, this.points, first, last) };
    this.add(clamp(innerHeight - 720, 200, 420), {
      series: [
        line("ink", { width: 0.8, stroke: labelColour }),
        line("line", { width: 0.6 }),
        line("line", { width: 0.6 }),
        line("miss", { paths: () => null, points: dots }),
      ],
      bands: [{ series: [3, 2], fill: () => colour("band") }],
      // uPlot's own range takes a spread that is small beside its values for a flat line.
      range: (_, low, high) => {
        const margin = (high - low) / 20 || Math.abs(high) / 20 || 1;
        return [low - margin, high + margin];
      },
    });
    const lowest = (low, { level }) => Math.max(0, Math.min(low, 2 * level - 1) - (1 - level) / 4);
    this.add(110, {
      series: [line("good"), line("faint", { dash: [5, 4], width: 1 })],
      range: (_, low) => [lowest(low, this.series), 1],
      ticks: (values) => values.map(levelName),
    });
    this.add(110, { series: [line("line")], range: (_, low, high) => [0, 1.05 * high || 1] });
  }

  add(height, { series, bands, range, ticks = valueTicks }) {
    const holder = element("div", { class: "chart" }, element("h3"));
    this.container.append(holder);
    const grid = { stroke: () => colour("rule"), width: 1 };
    const axis = { stroke: () => colour("faint"), grid, ticks: { show: false }, font: "11px sans-serif" };
    // The first chart's numbers are the longest, and the others follow it so that their times line up.
    const axisWidth = (plot, texts) => {
      if (plot === this.plots[0]) this.axisWidth = Math.max(0, ...(texts ?? []).map((text) => 6.2 * text.length + 10));
      return Math.max(48, Math.ceil(this.axisWidth ?? 0));
    };
    const options = {
      ...this.size(height),
      ms: 1,
      tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
      padding: [8, 30, 0, 0],
      legend: { show: false },
      series: [{}, ...series],
      bands,
      scales: { x: { time: this.timed }, y: { range } },
      axes: [
        { ...axis, size: 24, space: 100, values: (_, times, __, ___, step) => timeTicks(times, step) },
        { ...axis, size: axisWidth, space: 24, values: (_, values) => ticks(values) },
      ],
      cursor: { y: false, sync: { key: "time" }, bind: { mousedown: () => null, dblclick: () => null } },
      hooks: {
        drawClear: [(plot) => this.shadeAlerts(plot)],
        setCursor: [(plot) => this.keyedTs == null && plot === this.plots[1] && this.read(plot.cursor.idx)],
      },
    };
    const plot = new uPlot(options, [[], ...series.map(() => [])], holder);
    this.plots.push(plot);
    this.followDrags(plot);
  }

  shadeAlerts(plot) {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    for (const alert of this.alerts) {
      const from = plot.valToPos(alert.ts, "x", true);
      const to = alert.resolved_ts == null ? bbox.left + bbox.width : plot.valToPos(alert.resolved_ts, "x", true);
      ctx.fillStyle = colour("alert");
      if (!alert.escalates) ctx.fillRect(from, bbox.top, to - from, bbox.height);
      ctx.fillStyle = colour(alert.severity === "page" ? "miss" : "warning");
      ctx.fillRect(from, bbox.top, devicePixelRatio, bbox.height);
    }
    ctx.restore();
  }

  // Pointer events, since uPlot's own drag follows only a mouse.
  followDrags(plot) {
    let start = null;
    const { over } = plot;
    const at = (event) => clamp(event.clientX - over.getBoundingClientRect().left, 0, over.clientWidth);
    const select = (a, b) =>
      plot.setSelect({ left: Math.min(a, b), width: Math.abs(a - b), top: 0, height: over.clientHeight }, false);
    const end = () => ((start = null), select(0, 0));
    over.onpointerdown = (event) => {
      if (event.button === 0) ((start = at(event)), over.setPointerCapture(event.pointerId));
      this.keyedTs = null;
    };
    over.onpointermove = (event) => ((this.keyedTs = null), start != null && select(start, at(event)));
    over.onpointerup = (event) => {
      const edges = [start, at(event)].sort((a, b) => a - b);
      if (start != null && edges[1] - edges[0] >= LEAST_DRAG) this.onRange(edges.map((x) => plot.posToVal(x, "x")));
      end();
    };
    over.onpointercancel = end;
    over.ondblclick = () => this.onRange(null);
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = event.shiftKey ? 20 : 1;
    const actions = {
      ArrowLeft: () => this.pointAt(this.index - step),
      ArrowRight: () => this.pointAt(this.index + step),
      Home: () => this.pointAt(0),
      End: () => this.pointAt(Infinity),
      "+": () => this.zoomBy(1 / 2),
      "-": () => this.zoomBy(2),
      Escape: () => this.onRange(null),
    };
    if (event.key in actions) (event.preventDefault(), actions[event.key]());
  }

  // The last point at or before a time.
  indexAt(ms) {
    const index = this.points.ts.findLastIndex((ts) => ts <= ms);
    return Math.max(0, index);
  }

  pointAt(index) {
    const { ts } = this.points;
    const first = ts.findIndex((ms) => ms >= this.range[0]);
    this.read(clamp(index, Math.max(0, first), this.indexAt(this.range[1])));
    this.keyedTs = ts[this.index];
    this.plots.forEach((plot) => plot.setCursor({ left: plot.valToPos(this.keyedTs, "x"), top: 1 }));
  }

  // Away from the pointer, the readout has the last label in view.
  read(index) {
    this.index = Math.min(index ?? this.indexAt(this.range[1]), this.points.ts.length - 1);
    byId("readout").ariaLive = document.activeElement === this.container ? "polite" : "off";
    fill("readout", readout(this.series, this.points, this.index));
  }

  // Around the point that was read.
  zoomBy(factor) {
    const middle = clamp(this.points.ts[this.index], ...this.range);
    const [from, to] = this.range.map((edge) => middle + factor * (edge - middle));
    const shift = Math.max(0, this.whole[0] - from) - Math.max(0, to - this.whole[1]);
    this.onRange(to - from < this.whole[1] - this.whole[0] ? [from + shift, to + shift] : null);
  }
}
