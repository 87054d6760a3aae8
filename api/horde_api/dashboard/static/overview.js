// The tiles. Those that count questions are links to them.

import { addressWith, onNavigate, onRobotChange, view } from "./address.js";
import { onConnect } from "./session.js";
import { byId, element, show, withCode, write } from "./shared/dom.js";
import { count, duration, number, percent, plural, shortCount, tenths } from "./shared/format.js";
import { isFleet, isPooled, onPooling, onStatus } from "./status.js";

const RATE_SAMPLES = 10;
const UNLISTED = { question: null, search: null, only: null, sort: null, page: null, alarm: null };

const milliseconds = (value) => (value == null ? "–" : `${number(value)} ms`);
const scored = ({ summary }) => summary.beat_baseline + summary.behind_baseline;
const ifAny = (value, tone) => (value ? tone : "");

function robot({ robots, step, frame_age: age, robot_connected: connected }, { isFresh }) {
  if (isPooled()) return [count(robots), plural(step, "frame")];
  if (isFresh) return ["Sending", plural(step, "frame"), "good"];
  if (age !== null && connected) return ["Silent", `for ${duration(age)}, but connected`, "warn"];
  if (age !== null) return ["Offline", `for ${duration(age)}, no socket`, "bad"];
  return ["None yet", connected ? "connected, no frames" : `${plural(step, "frame")} stored`, "warn"];
}

/** A question that has no score has neither passed nor failed. */
const ofScored = (key, tone) => (status) =>
  scored(status)
    ? [count(status.summary[key]), `of ${count(scored(status))} scored`, ifAny(status.summary[key], tone)]
    : ["–", "none is scored"];

/** `read` gives a tile's figure, its caption and its tone. */
const TILES = [
  { title: "Robot", read: robot },
  {
    title: "Rate",
    read: ({ rate_hz: expected }, { rate }) => [rate == null ? "–" : `${(rate < 1000 ? tenths : shortCount)(rate)} Hz`, `${expected} Hz ${isPooled() ? "per robot" : "expected"}`],
  },
  {
    title: "Step latency",
    live: true,
    read: ({ latency_ms: { p50, p99 } }) => [milliseconds(p50), `p99 ${milliseconds(p99)}`],
  },
  {
    title: "Questions",
    link: {},
    read: ({ questions, summary }) => [count(questions), `${count(summary.frozen)} frozen`],
  },
  {
    title: "Beat both guesses",
    link: { only: "beat_baseline", sort: "score" },
    read: ofScored("beat_baseline", "good"),
  },
  {
    title: "Behind a guess",
    link: { only: "behind_baseline", sort: "-score" },
    read: ofScored("behind_baseline", "warn"),
  },
  {
    title: "No score",
    link: { only: "unscored" },
    read: ({ summary }) => [count(summary.unscored), "cannot be judged"],
  },
  {
    title: "Lack support",
    link: { only: "unsupported" },
    read: ({ summary }) => [count(summary.unsupported), "never tried", ifAny(summary.unsupported, "warn")],
  },
  {
    title: "Diverged",
    link: { only: "diverged" },
    read: ({ summary: { diverged, cautious } }) => [count(diverged), `${count(cautious)} cautious`, ifAny(diverged, "bad")],
  },
];

function tile({ title, link, live, read }) {
  const [figure, caption] = [element("b", {}, "–"), element("span", { class: "quiet" })];
  const children = [element("span", { class: "quiet" }, title), figure, caption];
  const node = element(link ? "a" : "div", {}, ...children);
  figure.classList.toggle("live", Boolean(live));
  function mark() {
    node.ariaCurrent = String(link?.only === view().only);
    if (link) node.href = addressWith({ ...UNLISTED, ...link });
  }
  onNavigate(mark);
  mark();
  function update(status, stream) {
    const [value, words, tone = ""] = read(status, stream);
    write(figure, value);
    write(caption, words);
    figure.dataset.tone = tone;
  }
  return { node, update };
}

/** Frames per second as they arrive, which is known even if they carry no times. */
function arrivalRate(samples) {
  const [first, last] = [samples[0], samples.at(-1)];
  return first === last ? null : (1000 * (last.step - first.step)) / (last.ms - first.ms);
}

function showStudy({ study: { remembered, step, running }, remember: capacity, study_age: age, study_progress: progress }) {
  const [words, bar] = byId("study").children;
  const when = age === null ? "before this start" : `${duration(age)} ago`;
  const last = step ? `Last studied ${when}${isFleet() ? "" : `, up to frame ${count(step)}`}.` : "Nothing has been studied yet.";
  const now = running ? ` Studying: ${percent(Math.min(progress, 0.99))}` : "";
  write(words, capacity ? `Remembers ${count(remembered)} of at most ${count(capacity)} frames. ${last}${now}` : "Remembers no frames, and so never studies.");
  bar.hidden = !running;
  bar.value = progress ?? 0;
}

export function startOverview() {
  const tiles = TILES.map(tile);
  byId("tiles").append(...tiles.map(({ node }) => node));
  let samples = [];
  onConnect(() => (samples = []));
  onRobotChange(() => (samples = []));
  onPooling(() => write(tiles[0].node.firstChild, isPooled() ? "Robots" : "Robot"));
  onStatus((status, isFresh) => {
    const sample = { step: status.step, ms: performance.now() };
    // The count falls when a robot is removed.
    samples = isFresh && !(sample.step < samples.at(-1)?.step) ? [...samples.slice(-RATE_SAMPLES), sample] : [sample];
    for (const { update } of tiles) update(status, { isFresh, rate: arrivalRate(samples) });
    showStudy(status);
    show(byId("notes"), status.notes.join(" "), withCode);
  });
}
