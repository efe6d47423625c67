// Ties the page together: it loads what the link asks for, keeps that fresh, and says when it is not.

const [LEAST_PAUSE_MS, MOST_PAUSE_MS] = [3_000, 15_000];
const PAUSE_TO_WAIT = 20; // the answers cost the pipeline time, so slow ones are asked for less often
const LATE_SECONDS = 6;
const AFTER_TYPING_MS = 250;

let source, overview, stream, typing;

function troubles() {
  const late = [overview, stream].find(
    (feed) => feed.error || (feed.waitingSince && Date.now() - feed.waitingSince > 1000 * LATE_SECONDS),
  );
  if (late) {
    const age = late.answeredAt ? ` What is shown is from ${moment(late.answeredAt).slice(0, 19)} UTC.` : "";
    return [`The pipeline does not answer${late.error?.cause ? ` (status ${late.error.cause})` : ""}.${age}`];
  }
  const { condition = "running", still_seconds, missing = [] } = overview.answer ?? {};
  const still = still_seconds > LATE_SECONDS;
  const since = still ? ` It has processed nothing for ${duration(still_seconds)}.` : "";
  return [
    ...(condition !== "running" || still
      ? [`The pipeline is ${condition === "running" ? "busy or stuck" : condition}.${since}`]
      : []),
    ...missing.map((text) => `Its streams are left out: ${text}.`),
  ];
}

function showStatus() {
  const problems = troubles();
  fill("problem", problems.join("\n"));
  if (!overview.answer) return;
  const { name, inputs, written } = overview.answer;
  if (!source.live)
    return fill("subtitle", `Report on ${inputs.join(" and ")}, written ${moment(written).slice(0, 16)} UTC`);
  const age = (Date.now() - Math.min(overview.answeredAt, stream.answeredAt ?? Infinity)) / 1000;
  fill(
    "subtitle",
    name !== "driftband" && `${name}: `,
    !problems.length && "running, ",
    `updated ${duration(age)} ago`,
  );
}

function showNotices({ books, topics = {}, unmatched, silences = {}, condition = "running" }) {
  const awaited = Object.entries(topics).filter(
    ([, sides]) => condition === "running" && !sides.some((side) => books[side]),
  );
  fill(
    "notices",
    awaited.map(([topic, sides]) =>
      element("div", {}, `Waiting for ${sides.join(" and ")} on the topic `, element("code", {}, topic)),
    ),
    !books.predictions_matched && neverMeet(unmatched) && unmatchedNote("Nothing has joined", unmatched),
    Object.entries(silences).map(([pattern, until]) =>
      element("div", {}, element("code", {}, pattern), `is silenced until ${moment(until).slice(0, 16)} UTC.`),
    ),
  );
}

function show() {
  const detail = stream.query?.name === chosen("stream") ? stream.answer : null;
  // What the page picks goes into the link, so that whoever is sent it sees the same.
  const worst = overview.answer?.streams[0];
  if (chosen("stream") == null && worst) return choose({ stream: worst.stream }, true);
  if (chosen("level") == null && detail?.series.length) return choose(seriesLink(firstSeries(detail)), true);
  if (overview.answer) (showOverview(overview.answer, overview.query), showNotices(overview.answer));
  showStream(detail, overview.answer);
  showStatus();
}

const load = (again) =>
  Promise.all([overview.load(overviewQuery(), again), chosen("stream") != null && stream.load(streamQuery(), again)]);

function followLink() {
  if (!typing) byId("find").value = chosen("find") ?? "";
  load();
  show();
}

// One slow answer may be a pause of the pipeline, so it takes two to slow the asking.
async function keepFresh(lastWait = 0) {
  const began = Date.now();
  if (!document.hidden) await load(true);
  const wait = overview.error ? 0 : Date.now() - began;
  setTimeout(keepFresh, clamp(PAUSE_TO_WAIT * Math.min(wait, lastWait), LEAST_PAUSE_MS, MOST_PAUSE_MS), wait);
}

const revealStream = () => matchMedia("(max-width: 1000px)").matches && byId("detail").scrollIntoView();

function listen() {
  byId("find").oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = null;
      choose({ find: target.value || null, offset: null }, chosen("find") != null);
    }, AFTER_TYPING_MS);
  };
  byId("in").onclick = () => charts.zoomBy(1 / 2);
  byId("out").onclick = () => charts.zoomBy(2);
  byId("reset").onclick = () => choose(rangeLink(null));
  onhashchange = followLink;
  onclick = ({ target }) => {
    if (!target.closest("a")) target.closest("tbody tr")?.querySelector("a")?.click();
    else if (target.closest("#panel td, #panel li")) revealStream();
    else if (target.closest("#listed, #panel th")) byId("panel").scrollTop = 0;
  };
}

async function start() {
  const [packed, linked] = [byId("data").textContent, chosen("stream") != null];
  source = packed ? await reportSource(packed) : liveSource();
  [overview, stream] = [source.overview, source.stream].map((ask) => new Feed(ask, show));
  byId("find").value = chosen("find") ?? "";
  listen();
  if (source.live) {
    setInterval(showStatus, 1000);
    setTimeout(keepFresh, LEAST_PAUSE_MS);
    document.onvisibilitychange = () => document.hidden || load(true);
  }
  await load();
  if (linked) revealStream();
}

start();
