// Ties the page together. A report reads the data packed into it; the live view asks its server.

async function reportSource(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { overview, details } = await new Response(unpacked).json();
  return {
    async overview(find) {
      const streams = overview.streams.filter((row) => row.stream.toLowerCase().includes(find.toLowerCase()));
      return { ...overview, streams, stream_count: find ? streams.length : overview.stream_count };
    },
    stream: async (name) =>
      details[overview.streams.findIndex((row) => row.stream === name)] ?? { series: [], alerts: [] },
  };
}

function liveSource() {
  async function ask(path, query) {
    const response = await fetch(`api/${path}?${new URLSearchParams(query)}`);
    if (!response.ok) throw new Error(`status ${response.status}`);
    return response.json();
  }
  return { live: true, overview: (find) => ask("overview", { find }), stream: (name) => ask("stream", { name }) };
}

const table = new Table();
const charts = new Charts(byId("charts"), (zoom) => (byId("reset").disabled = !zoom));
let source, detail;

function showProblems(problems) {
  Object.assign(byId("problem"), { hidden: !problems.length, textContent: problems.join("\n") });
}

function showTotals({ books, levels, open_alerts, lag, name, condition }) {
  const open = sum(open_alerts.map(([, , alerts]) => alerts));
  const paging = open_alerts.some(([, severity, alerts]) => severity === "page" && alerts);
  const rejected = books.unreadable + books.predictions_rejected + books.labels_rejected;
  const totals = [
    ["Open alerts", count(open), paging ? "page" : open ? "warning" : ""],
    ...levels.map((total) => [`Coverage, target ${levelName(total.level)}`, percent(total.covered / total.judged)]),
    ["Predictions", count(books.predictions)],
    ["Matched", percent(books.predictions ? books.predictions_matched / books.predictions : null)],
    ["Waiting", count(books.predictions_waiting + books.labels_waiting)],
    ["Rejected", count(rejected), rejected ? "warning" : ""],
    ...(lag == null ? [] : [["Lag, messages", count(lag)]]),
  ];
  byId("totals").replaceChildren(
    ...totals.map(([title, text, className = ""]) =>
      element("div", {}, element("dt", {}, title), element("dd", { className }, text)),
    ),
  );
  byId("subtitle").textContent = source.live ? `${name === "driftband" ? "" : `${name}: `}${condition}` : "report";
}

async function loadOverview() {
  const find = byId("find").value;
  const overview = await source.overview(find);
  if (find !== byId("find").value) return;
  showTotals(overview);
  document.querySelector("main").classList.toggle("single", !find && overview.stream_count === 1);
  showProblems(overview.missing ?? []);
  Object.assign(table, { streams: overview.streams, total: overview.stream_count }).draw();
}

async function loadStream() {
  const name = new URLSearchParams(location.hash.slice(1)).get("stream") ?? table.chosen ?? table.streams[0]?.stream;
  if (name == null) return void (byId("sampling").textContent = "No stream has been seen yet.");
  const changed = name !== table.chosen;
  table.chosen = name;
  const loaded = await source.stream(name);
  if (name !== table.chosen) return;
  detail = loaded;
  byId("name").textContent = name;
  document.title = `${name} · driftband`;

  const picker = byId("variant");
  const alerted = detail.series.findIndex((series) =>
    detail.alerts.some((a) => a.resolved_ts == null && concerns(a, series)),
  );
  const picked = changed ? alerted : picker.selectedIndex;
  picker.replaceChildren(...detail.series.map((series) => element("option", {}, seriesName(series))));
  Object.assign(picker, { hidden: detail.series.length < 2, selectedIndex: Math.max(0, picked) });
  if (changed) charts.zoom = null;
  table.draw();
  showSeries();
}

const seriesName = ({ model, horizon, level }) =>
  [model, horizon == null ? null : `horizon ${horizon}`, `level ${levelName(level)}`].filter(Boolean).join(", ");

const concerns = (alert, series) =>
  alert.kind === "labels" || ((alert.model ?? null) === series.model && (alert.horizon ?? null) === series.horizon);

function showSeries() {
  const series = detail.series[byId("variant").selectedIndex];
  charts.draw(series, series ? detail.alerts.filter((alert) => concerns(alert, series)) : [], byId("errors").checked);
  byId("sampling").textContent = samplingNote(series);
  const openFirst = [...detail.alerts].sort((a, b) => (a.resolved_ts != null) - (b.resolved_ts != null) || b.ts - a.ts);
  byId("alerts").replaceChildren(...openFirst.map(alertItem));
}

function samplingNote(series) {
  if (!series) return `No outcome of this stream is on record${source.live ? " since the pipeline started" : ""}.`;
  const total = sum(series.outcomes);
  const misses = `${count(sum(series.misses))} misses in ${count(total)} labels${source.live ? " since the pipeline started" : ""}.`;
  const thinned = ` ${count(series.ts.length)} are drawn: an even sample, the worst miss of each stretch, and those around alerts.`;
  const shading = charts.alerts.length ? " Shading marks alerts." : "";
  return `${misses}${total > series.ts.length ? thinned : ""}${shading} Drag to zoom.${isRowNumber(series.ts[0]) ? "" : " Times are UTC."}`;
}

function alertItem(alert) {
  const open = alert.resolved_ts == null;
  const until = open ? "still open" : `resolved ${moment(alert.resolved_ts)}`;
  const onclick = () => {
    const index = detail.series.findIndex((series) => concerns(alert, series));
    if (index < 0) return;
    if (!concerns(alert, detail.series[byId("variant").selectedIndex])) byId("variant").selectedIndex = index;
    showSeries();
    charts.zoomToAlert(alert);
  };
  const tag = element(
    "span",
    { className: `tag ${open ? alert.severity : "past"}` },
    `${alert.kind} ${alert.severity}`,
  );
  const when = element("span", { className: "note" }, `Fired ${moment(alert.ts)}, ${until}`);
  return element("li", {}, element("button", { onclick, title: "Zoom to this alert" }, tag, " ", alert.message, when));
}

const attempt =
  (...steps) =>
  async () => {
    try {
      for (const step of steps) await step();
    } catch (error) {
      showProblems([
        source.live ? `The pipeline does not answer (${error.message}). What is shown may be old.` : error,
      ]);
    }
  };

async function keepFresh() {
  const began = performance.now();
  const inUse = document.querySelector("#charts:hover, #alerts:hover, #variant:focus");
  if (!document.hidden) await attempt(loadOverview, ...(inUse ? [] : [loadStream]))();
  // The answers cost the pipeline time, so a slow one is asked for less often.
  setTimeout(keepFresh, Math.max(3000, 40 * (performance.now() - began)));
}

async function start() {
  const packed = byId("data").textContent;
  source = packed ? await reportSource(packed) : liveSource();
  let typing;
  byId("find").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(attempt(loadOverview), source.live ? 300 : 0);
  };
  byId("variant").onchange = byId("errors").onchange = showSeries;
  byId("reset").onclick = () => charts.plots.length && charts.zoomTo(null);
  onhashchange = attempt(loadStream);
  await attempt(loadOverview, loadStream)();
  if (source.live) setTimeout(keepFresh, 3000);
}

start();
