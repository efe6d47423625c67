// The chosen stream: its series, their latest intervals, its alerts and its charts.

const POINTS = 20_000;
const AROUND_ALERT = 100; // labels
const LAYERS = ["labels", "band", "misses"];

const rangeLink = (range) => ({ from: range && Math.floor(range[0]), to: range && Math.ceil(range[1]) });
const charts = new Charts(byId("charts"), (range) => choose(rangeLink(range)));
const hiddenLayers = () => LAYERS.filter((name) => chosen("hide")?.split(",").includes(name));
const isOpen = (alert) => alert.resolved_ts == null;

function chosenRange() {
  const [from, to] = ["from", "to"].map((name) => parseFloat(chosen(name)));
  // Past this a time is no date.
  return from < to && Math.max(-from, to) < 8e15 ? [from, to] : null;
}

function streamQuery() {
  const range = source.live && chosenRange();
  return { name: chosen("stream"), points: POINTS, ...(range && { start: range[0], end: range[1] }) };
}

const isChosenSeries = (series) =>
  Object.entries(seriesLink(series)).every(([name, value]) => chosen(name) === (value == null ? null : String(value)));

// That with the newest open alert, or else the newest alert, or else anything to draw.
function firstSeries({ series, alerts }) {
  const places = alerts.map((_, place) => place).sort((a, b) => isOpen(alerts[b]) - isOpen(alerts[a]) || b - a);
  const drawn = series.filter((one) => one.ts.length);
  return drawn.find((one) => one.alerts.includes(places[0])) ?? drawn[0] ?? series[0];
}

function latestText({ latest, labels_needed }) {
  if (!latest) return NONE;
  if (latest.status === "warmup") return labels_needed ? `needs ${counted(labels_needed, "more label")}` : "ready";
  return latest.classes ? `{${latest.classes.join(", ")}}` : boundsText(latest.lower, latest.upper);
}

function latestNote(series) {
  const { latest, labels_needed } = series;
  if (!latest) return series.figures ? "No interval has been published yet." : "This series is no longer held.";
  if (latest.status === "warmup")
    return labels_needed
      ? `Warming up: this series ${latestText(series)} before it has bounds.`
      : "Warm-up is over: the next prediction gets bounds.";
  const made =
    latest.classes || latest.value == null
      ? "the prediction"
      : `the prediction ${exact(latest.value, latest.lower, latest.upper)}`;
  return [
    `Latest ${latest.classes ? "set" : "interval"}: `,
    element("b", {}, latestText(series)),
    note(` for ${made} at ${moment(latest.ts)}`),
  ];
}

function jointNote({ joint, level }) {
  const { shape, over, parts, regions, streams } = joint;
  const others = streams.filter((name) => name !== chosen("stream"));
  return [
    `Part of a joint ${shape} over ${count(parts)} ${over}`,
    others.map((name, index) => [index ? ", " : ", with ", anchor({ stream: name }, {}, name)]),
    regions
      ? [". ", element("b", {}, jointCell(joint, level)), ` of ${counted(regions, "region")} held all their labels`]
      : "",
    `. The ${levelName(level)} is for the region, so each part covers more.`,
    shape === "ellipsoid" &&
      " The band is the ellipsoid's shadow; regions that missed are amber dots on the part whose label came last.",
  ];
}

function seriesTable({ series, alerts }) {
  const name = (row) => [
    anchor(seriesLink(row), { "data-key": `series ${seriesName(row)}` }, seriesName(row)),
    openTags(row.alerts.map((place) => alerts[place]).filter(isOpen)),
  ];
  const rows = series.map(({ model, horizon, level, figures, latest, labels_needed, alerts }) => ({
    ...{ model, horizon, level, latest, labels_needed, alerts },
    ...figures,
  }));
  const latest = series.length > 1 ? [{ title: "Latest", minor: true, cell: latestText }] : [];
  return scoreTable({ title: "Series", cell: name }, rows, latest, (row) => series.length > 1 && isChosenSeries(row));
}

function alertItem(alert, series) {
  const { ts } = series ?? { ts: [] };
  const near = (ms, rows) => ts[clamp(ts.findLastIndex((each) => each <= ms) + rows, 0, ts.length - 1)];
  const range = ts.length && [
    Math.min(near(Math.min(alert.since ?? alert.ts, alert.ts), -AROUND_ALERT), alert.ts),
    Math.max(near(alert.ts, AROUND_ALERT), alert.ts),
  ];
  const ended = alert.settled ? element("b", { class: "warning" }, "settled") : "resolved";
  const parts = [
    tag(isOpen(alert) ? alert.severity : "note", `${alert.kind} ${alert.severity}`),
    Object.entries(alert.tags ?? {}).map(([name, value]) => tag("note", `${name}: ${value}`)),
    alert.message,
    note(
      `Fired ${moment(alert.ts)}, `,
      isOpen(alert) ? "still open" : [ended, ` ${moment(alert.resolved_ts)}. ${alert.resolution}`],
    ),
  ];
  const attributes = { title: "Zoom to this alert", "data-key": `alert ${alert.alert_id}` };
  return element("li", {}, range ? anchor({ ...seriesLink(series), ...rangeLink(range) }, attributes, parts) : parts);
}

// Open ones first. A warning that grew into a page is told by that page.
function alertList(alerts, seriesOf) {
  const grown = new Set(alerts.map((alert) => alert.escalates));
  const listed = alerts
    .filter((alert) => !grown.has(alert.alert_id))
    .sort((a, b) => isOpen(b) - isOpen(a) || b.ts - a.ts);
  return listed.map((alert) => alertItem(alert, seriesOf(alert)));
}

function caption(series, alerts) {
  const [total, judged, misses] = [series.outcomes, series.judged, series.misses].map(sum);
  const among = source.live ? " on record" : "";
  return [
    judged
      ? `${counted(misses, "miss", "misses")} in ${counted(judged, "label")}${among}.`
      : "No label has been judged.",
    total > judged &&
      `${counted(total - judged, "label")} in warm-up ${total - judged === 1 ? "is" : "are"} not counted.`,
    total > series.ts.length &&
      `${count(series.ts.length)} are drawn: an even sample, the farthest misses, and those around alerts.`,
    series.gaps.length && "From before the last restart, only the labels around alerts are kept.",
    alerts.length && "Shading marks alerts.",
    "Drag to zoom, or use the arrow keys, + and -.",
    !isCount(series.ts.at(-1)) && "Times are UTC.",
  ]
    .filter(Boolean)
    .join(" ");
}

function showCharts(series, alerts) {
  const [hidden, asErrors, range] = [hiddenLayers(), chosen("view") === "errors", chosenRange()];
  const layer = (name) => {
    const hide = LAYERS.filter((other) => hidden.includes(other) !== (other === name)).join() || null;
    return anchor(
      { hide },
      { class: `layer ${name}`, role: "switch", "aria-checked": String(!hidden.includes(name)) },
      name,
    );
  };
  const errors = {
    id: "errors",
    class: "button",
    role: "switch",
    "aria-checked": String(asErrors),
    title: "Subtract the prediction",
  };
  fill(
    "layers",
    !series.classes && [LAYERS.map(layer), anchor({ view: asErrors ? null : "errors" }, errors, "Show errors")],
  );
  byId("reset").disabled = byId("out").disabled = !range;
  charts.show(series, { alerts, asErrors, hidden, range });
}

function absence(detail, series, overview) {
  if (!detail) return chosen("stream") == null ? "" : "Loading…";
  if (detail.missing?.length && !detail.known) return "This stream may be with a process that is missing.";
  if (!detail.known && source.live && overview?.condition !== "running")
    return "The pipeline has not loaded a stream of this name.";
  if (!detail.known) return `No stream has this name${source.live ? "" : " in this report"}.`;
  if (!series)
    return detail.series.length
      ? "This stream has no series like the link's; choose one above."
      : "This stream has had no prediction.";
  const matched = series.figures && series.figures.judged + series.figures.warmup;
  return matched
    ? `No label of this series is on record${source.live ? " since the pipeline started" : ""}.`
    : "No label has met a prediction of this series.";
}

// `detail` is null until the chosen stream's has come.
function showStream(detail, overview) {
  const series = detail?.series.find(isChosenSeries);
  const all = detail?.alerts ?? [];
  const own = series ? series.alerts.map((place) => all[place]) : all;
  const others = all.filter((alert) => !own.includes(alert));
  const seriesOf = (alert) =>
    (own.includes(alert) && series) || detail.series.find((one) => one.alerts.includes(all.indexOf(alert)));
  const joins = detail?.series.some(({ figures }) => figures?.judged + figures?.warmup);
  const troubled = detail?.unmatched && (!joins || all.some((alert) => alert.kind === "labels" && isOpen(alert)));

  document.title = [chosen("stream"), "driftband"].filter(Boolean).join(" · ");
  fill("name", chosen("stream"), detail?.silenced && tag("note", "silenced"));
  fill("series", detail?.series.length && seriesTable(detail));
  fill("joint", series?.joint && jointNote(series));
  fill("latest", series && latestNote(series));
  fill(
    "unmatched",
    troubled && unmatchedNote(joins ? "Records that wait" : "Nothing has joined in this stream", detail.unmatched),
  );
  fill("alerts", alertList(own, seriesOf));
  fill(
    "others",
    others.length && [element("h3", {}, "Alerts on its other series"), element("ol", {}, alertList(others, seriesOf))],
  );
  byId("drawing").hidden = !series?.ts.length;
  if (series?.ts.length) showCharts(series, own);
  fill("sampling", series?.ts.length ? caption(series, own) : absence(detail, series, overview));
}
