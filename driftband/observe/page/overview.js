// The whole pipeline: its totals, and tables of its streams, of its models and horizons, and of its rejects.

const PAGE_ROWS = 200;

const seriesLink = ({ model, horizon, level } = {}) => ({ model, horizon, level });
const streamLink = (stream) => ({ stream, ...seriesLink(), from: null, to: null });

// Red where it is short of its level by more than chance explains.
function coverageCell({ coverage, covered, judged, level }) {
  const short = judged * level - covered > 3 * Math.sqrt(judged * level * (1 - level));
  const title = judged && `${count(covered)} of ${count(judged)}; the target is ${levelName(level)}`;
  return element("span", { class: short && "page", title }, percent(coverage));
}

const jointCell = ({ joint_coverage: coverage, regions: judged }, level) =>
  coverageCell({ coverage, judged, covered: Math.round(coverage * judged), level });

// One tag for each kind that is open, at its severest.
function openTags(open) {
  const bySeverity = open.toSorted((a, b) => (a.severity === "page") - (b.severity === "page"));
  return [...new Map(bySeverity.map((alert) => [alert.kind, alert.severity]))].map(([kind, severity]) =>
    tag(severity, kind),
  );
}

function alertsCell({ open, alerts, settled, silenced, matched, predictions, labels }) {
  const past = settled
    ? element("span", { class: "warning" }, `${count(settled)} settled`)
    : alerts && note(`${count(alerts)} resolved`);
  const unjoined = !matched && Math.min(predictions, labels) > 1 && element("span", { class: "warning" }, "no match");
  return [open.length ? openTags(open) : past || unjoined, silenced && tag("note", "silenced")];
}

const figureColumn = (key, title, hint) => ({ title, hint, sort: `-${key}`, cell: (row) => figure(row[key]) });
const COVERAGE = {
  title: "Coverage",
  hint: "Labels inside their interval, past warm-up",
  sort: "coverage",
  cell: coverageCell,
};
const WIDTH = figureColumn("mean_width", "Width", "Mean width of the bounded intervals, or mean size of the sets");
const SCORES = [
  COVERAGE,
  WIDTH,
  figureColumn("mean_error", "Error", "Mean absolute error of the prediction"),
  figureColumn("interval_score", "Score", "Mean interval score: width plus a penalty for misses. Lower is better"),
  { title: "Judged", hint: "Labels past warm-up", sort: "-judged", minor: true, cell: (row) => count(row.judged ?? 0) },
];
const STREAM_COLUMNS = [
  {
    title: "Stream",
    sort: "stream",
    cell: ({ stream }) => anchor(streamLink(stream), { "data-key": `stream ${stream}` }, stream),
  },
  { title: "Alerts", hint: "Open alerts, past alerts, then low coverage", sort: "-concern", cell: alertsCell },
  COVERAGE,
  WIDTH,
  {
    title: "Matched",
    hint: "Predictions that met a label",
    sort: "match_rate",
    minor: true,
    cell: (row) => percent(row.match_rate),
  },
  { title: "Labels", sort: "-labels", minor: true, cell: (row) => count(row.labels) },
];

function overviewQuery() {
  const sort = STREAM_COLUMNS.some((column) => column.sort.replace("-", "") === chosen("sort")?.replace(/^-/, ""))
    ? chosen("sort")
    : "-concern";
  const offset = clamp(parseInt(chosen("offset")) || 0, 0, 100_000);
  return { find: (chosen("find") ?? "").trim(), sort, offset, limit: PAGE_ROWS };
}

// Both tables of scores follow the one `rank` in the link.
function scoreTable(first, rows, last = [], isChosen) {
  const sort = chosen("rank") ?? "";
  return table([first, ...SCORES, ...last], sorted(rows, sort), { sort, resort: (rank) => ({ rank }), isChosen });
}

function showTotals({ books, levels, open_alerts, lag }) {
  const open = sum(open_alerts.map(([, , alerts]) => alerts));
  const paging = open_alerts.some(([, severity, alerts]) => severity === "page" && alerts);
  const rejected = books.unreadable + books.predictions_rejected + books.labels_rejected;
  const totals = [
    ["Open alerts", count(open), paging ? "page" : open && "warning"],
    ...levels.map((total) => [`Coverage at ${levelName(total.level)}`, total.judged ? coverageCell(total) : "warm-up"]),
    ...levels
      .filter((total) => total.regions)
      .map((total) => [`Joint at ${levelName(total.level)}`, jointCell(total, total.level)]),
    ["Predictions", count(books.predictions)],
    ["Matched", percent(books.predictions ? books.predictions_matched / books.predictions : null)],
    ["Waiting", count(books.predictions_waiting + books.labels_waiting)],
    ["Rejected", anchor({ tab: "rejects" }, {}, count(rejected)), rejected && "warning"],
    ...(lag == null ? [] : [["Lag, messages", count(lag)]]),
  ];
  fill(
    "totals",
    totals.map(([title, text, kind]) =>
      element("div", {}, element("dt", {}, title), element("dd", { class: kind }, text)),
    ),
  );
}

function streamsPanel({ streams, stream_count, left_out }, { find, sort, offset }) {
  const end = offset + streams.length;
  const paged = streams.length < stream_count;
  fill(
    "listed",
    paged && streams.length > 0 && `${count(offset + 1)}–${count(end)} of `,
    counted(stream_count, "stream"),
    left_out > 0 && `; ${count(left_out)} healthier ones are not in this report`,
    offset > 0 && anchor({ offset: Math.max(0, offset - PAGE_ROWS) || null }, { "data-key": "previous" }, "Previous"),
    end < stream_count && anchor({ offset: end }, { "data-key": "next" }, "Next"),
  );
  if (!streams.length) return element("p", {}, find ? `No stream has “${find}” in its name.` : "No stream yet.");
  const isChosen = (row) => row.stream === chosen("stream");
  return table(STREAM_COLUMNS, streams, { sort, resort: (sort) => ({ sort, offset: null }), isChosen });
}

function scoresPanel({ breakdown }) {
  const caveat =
    "Over all streams, so large ones weigh most in width, error and score. A stream's own are above its charts.";
  if (!breakdown.length) return element("p", {}, "No prediction yet.");
  return [
    scoreTable({ title: "Model, horizon, level", cell: seriesName }, breakdown),
    element("p", { class: "note" }, caveat),
  ];
}

function rejectsPanel({ reject_causes, unmatched }) {
  const item = ({ reason, count: records, streams, example }) => {
    const { topic, partition, offset, file, line, record, ids } = example;
    const place = topic
      ? ` at ${topic}, partition ${partition}, offset ${offset}`
      : file
        ? ` at ${file}, line ${line}`
        : "";
    return element(
      "li",
      {},
      element("div", {}, element("b", {}, count(records)), ` ${reason}`),
      streams.length > 0 &&
        note(
          "In streams such as ",
          streams.map((name, index) => [index > 0 && ", ", anchor(streamLink(name), {}, name)]),
        ),
      (record || ids) && [
        note(ids ? "Ids such as" : `The first${place}`),
        element("code", {}, record ?? ids.join(", ")),
      ],
    );
  };
  const reach = `${source.live ? "The rejects topic" : "rejects.jsonl"} has every one.`;
  const list = reject_causes.length
    ? element("ol", {}, reject_causes.map(item))
    : element("p", {}, "No record was rejected or expired.");
  const waiting = neverMeet(unmatched) && unmatchedNote("In some streams nothing has joined", unmatched);
  return [list, element("p", { class: "note" }, reach), element("div", { class: "notice" }, waiting)];
}

const TABS = {
  streams: ["Streams", streamsPanel],
  scores: ["Scores", scoresPanel],
  rejects: ["Rejects", rejectsPanel],
};

function showOverview(overview, query) {
  const open = Object.hasOwn(TABS, chosen("tab")) ? chosen("tab") : "streams";
  showTotals(overview);
  fill(
    "tabs",
    Object.entries(TABS).map(([name, [title]]) =>
      anchor({ tab: name === "streams" ? null : name }, { "aria-current": name === open }, title),
    ),
  );
  byId("search").hidden = open !== "streams";
  fill("panel", TABS[open][1](overview, query));
  document.querySelector("main").classList.toggle("single", overview.books.streams === 1);
}

const neverMeet = ({ predictions, labels }) => predictions.length && labels.length;

// The newest waiting records of each side, to show why they do not meet.
function unmatchedNote(title, sides) {
  const record = ({ stream, id, ts }) =>
    element("code", {}, `${JSON.stringify(stream)} ${id == null ? moment(ts) : `id ${JSON.stringify(id)}`}`);
  const side = ([name, records]) =>
    element("div", {}, `Waiting ${name}: `, records.length ? records.map(record) : "none");
  return element("div", {}, element("b", {}, title), Object.entries(sides).map(side));
}
