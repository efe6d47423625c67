// One series on three charts that share a time axis: labels in their band, rolling coverage, and width.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const sum = (values) => values.reduce((total, value) => total + value, 0);

const BOLD_MISSES = 120;

function columnsOf(series, asErrors) {
  const order = series.ts.map((_, row) => row).sort((a, b) => series.ts[a] - series.ts[b]);
  const column = (read) => order.map(read);
  const { below, above, covered, outcomes, misses } = series;
  const label = asErrors ? series.error : series.label;
  // Long enough to expect ten misses, and to span many rows of a thinned series.
  const total = sum(outcomes);
  const window = Number(Math.max(10 / (1 - series.level), total / 100).toPrecision(1));

  let first = 0,
    seen = 0,
    missed = 0;
  const coverage = column((row) => {
    seen += outcomes[row];
    missed += misses[row];
    for (; seen - outcomes[order[first]] >= window; first++) {
      seen -= outcomes[order[first]];
      missed -= misses[order[first]];
    }
    return seen >= Math.min(window, total) / 2 ? 1 - missed / seen : null;
  });
  return {
    window,
    coverage,
    ts: column((row) => series.ts[row]),
    label: column((row) => label[row]),
    lower: column((row) => (below[row] == null ? null : label[row] - below[row])),
    upper: column((row) => (above[row] == null ? null : label[row] + above[row])),
    miss: column((row) => (covered[row] ? null : label[row])),
    missedBy: column((row) => -Math.min(below[row] ?? 0, above[row] ?? 0)),
    width: column((row) => (below[row] == null || above[row] == null ? null : below[row] + above[row])),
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
  ctx.fillStyle = colour("miss");
  rows.forEach((row, rank) => {
    const [x, y] = [plot.valToPos(ts[row], "x", true), plot.valToPos(miss[row], "y", true)];
    if (x < bbox.left || x > bbox.left + bbox.width) return;
    ctx.globalAlpha = rank < BOLD_MISSES ? 1 : 0.1 + Math.min(0.7, (3 * BOLD_MISSES) / rows.length);
    ctx.beginPath();
    ctx.arc(x, y, (rank < BOLD_MISSES ? 2.5 : 1.2) * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
  });
  ctx.restore();
  return false;
}

class Charts {
  constructor(container, onZoom) {
    Object.assign(this, { container, onZoom, plots: [], zoom: null });
    new ResizeObserver(() => this.plots.forEach((plot) => plot.setSize(this.size(plot.height)))).observe(container);
  }

  size(height) {
    return { width: this.container.clientWidth, height };
  }

  draw(series, alerts, asErrors) {
    this.plots.splice(0).forEach((plot) => plot.destroy());
    this.container.replaceChildren();
    if (!series) return;
    const data = columnsOf(series, asErrors);
    Object.assign(this, { alerts, ts: data.ts });
    const line = (label, stroke, more = {}) => ({
      label,
      stroke: colour(stroke),
      width: 1.25,
      points: { show: data.ts.length < 3 },
      value: (_, value) => (value == null ? "" : figure(value, 7)),
      ...more,
    });
    const share = (_, value) => (value == null ? "" : percent(value));
    const tall = Math.max(220, Math.min(420, innerHeight - this.container.offsetTop - 450));

    if (!series.classes) {
      const dots = { show: (plot, _, first, last) => drawMisses(plot, data, first, last) };
      this.add(
        asErrors ? "Label minus prediction" : "Labels and their intervals",
        tall,
        [data.label, data.lower, data.upper, data.miss],
        {
          series: [
            line(asErrors ? "error" : "label", "ink", { width: 0.8, stroke: labelColour }),
            line("lower", "line", { width: 0.6 }),
            line("upper", "line", { width: 0.6 }),
            line("miss", "miss", { paths: () => null, points: dots, fill: colour("miss") }),
          ],
          bands: [{ series: [3, 2], fill: colour("band") }],
        },
      );
    }
    const target = data.ts.map(() => series.level);
    this.add(`Coverage of the last ${count(data.window)} labels`, 135, [data.coverage, target], {
      series: [
        line("coverage", "good", { value: share }),
        line("target", "faint", { value: share, dash: [5, 4], width: 1 }),
      ],
      range: (_, low) => [Math.max(0, Math.min(low, 2 * series.level - 1) - (1 - series.level) / 4), 1],
      ticks: levelName,
    });
    this.add(series.classes ? "Classes in the set" : "Interval width", 135, [data.width], {
      series: [
        line(series.classes ? "classes" : "width", "line", { value: (_, v) => (v == null ? "" : figure(v, 4)) }),
      ],
      range: (_, low, high) => [0, 1.05 * high || 1],
    });
    this.zoomTo(this.zoom);
  }

  add(title, height, columns, { series, bands, range, ticks }) {
    const holder = element("div", { className: "chart" }, element("h3", {}, title));
    this.container.append(holder);
    const rule = { stroke: colour("rule"), width: 1 };
    const axis = { stroke: colour("faint"), grid: rule, ticks: { show: false }, font: "11px sans-serif" };
    const options = {
      ...this.size(height),
      ms: 1,
      tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
      padding: [10, 30, 0, 0],
      series: [{ label: " ", value: (_, ms) => (ms == null ? "" : moment(ms)) }, ...series],
      bands,
      scales: { x: { time: !isRowNumber(this.ts.at(-1)) }, y: range ? { range } : {} },
      axes: [
        { ...axis, size: 24, space: 110, values: (_, times, __, ___, step) => timeTicks(times, step) },
        { ...axis, size: 60, space: 26, values: (_, values) => values.map(ticks ?? ((v) => tick(v, values))) },
      ],
      cursor: {
        y: false,
        sync: { key: "time" },
        drag: { setScale: false },
        bind: { dblclick: () => () => this.zoomTo(null) },
      },
      hooks: { drawClear: [(plot) => this.shadeAlerts(plot)], setSelect: [(plot) => this.zoomToSelection(plot)] },
    };
    this.plots.push(new uPlot(options, [this.ts, ...columns], holder));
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
      ctx.fillRect(from, bbox.top, to - from, bbox.height);
      ctx.fillStyle = colour(alert.severity === "page" ? "miss" : "warning");
      ctx.fillRect(from, bbox.top, devicePixelRatio, bbox.height);
    }
    ctx.restore();
  }

  zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (width < 3) return;
    this.zoomTo([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
    this.plots.forEach((each) => each.setSelect({ width: 0, height: 0 }, false));
  }

  zoomToAlert(alert) {
    const rowAt = (ms) => this.ts.findLastIndex((ts) => ts <= ms);
    const from = Math.max(0, rowAt(Math.min(alert.since ?? alert.ts, alert.ts)) - 100);
    const to = Math.min(this.ts.length - 1, rowAt(alert.ts) + 100);
    this.zoomTo([Math.min(this.ts[from], alert.ts), Math.max(this.ts[to], alert.ts)]);
  }

  zoomTo(zoom) {
    this.zoom = zoom;
    // An alert on silence comes after the last label.
    const end = Math.max(this.ts.at(-1), ...this.alerts.map((alert) => alert.ts));
    const [min, max] = zoom ?? [this.ts[0], end];
    const margin = (max - min) / 200 || 1000;
    this.plots.forEach((plot) => plot.setScale("x", { min: min - margin, max: max + margin }));
    this.onZoom(zoom);
  }
}

// Short, unless that would give two ticks the same text.
function tick(value, all) {
  const distinct = new Set(all.map((each) => figure(each))).size === all.length;
  return figure(value, distinct ? 3 : 9);
}

function timeTicks(times, stepMs) {
  if (times.every(isRowNumber)) return times.map(count);
  const [from, to] = stepMs >= 864e5 ? [0, 10] : stepMs >= 6e4 ? [5, 16] : stepMs >= 1e3 ? [11, 19] : [11, 23];
  return times.map((ms) => new Date(ms).toISOString().replace("T", " ").slice(from, to));
}
