// The chosen question: what it asks, and how well it is answered.

import { go, onNavigate, onRobotChange, selected, view } from "./address.js";
import { findQuestion } from "./api.js";
import { History } from "./history.js";
import { latest, onFrame, watch } from "./live.js";
import { plotCurve, plotTrace } from "./plots.js";
import { poll } from "./poll.js";
import { chances } from "./returns.js";
import { partsOf } from "./sensors.js";
import { onConnect, session } from "./session.js";
import { showCalibration } from "./shared/calibration.js";
import { symbols, words } from "./shared/definition.js";
import { byId, fill, gauge, show, term, withCode, write } from "./shared/dom.js";
import { count, level, number, percent, score, scoreTone, tenths, title } from "./shared/format.js";
import { showMembers } from "./shared/members.js";
import { isGuess, showTrust } from "./shared/trust.js";
import { isPooled, onPooling } from "./status.js";

// The server says which measures there are. These are the ones not shown in the plain way.
const FIRST = { prediction: null, score: null };
const TITLES = { baseline_error: "Constant's error", hold_error: "“As it is” error", mspbe: "MSPBE" };
const FORMATS = { score, coverage: percent, imagined: percent, surprise: tenths };
// A guess shows only these. Its errors are of the corner that was seen, and would reassure.
const OF_A_GUESS = ["prediction", "support", "terminations", "skipped"];

const cells = new Map();
let history = null;
let shown = null;
let paused = false;

export const refreshDetail = poll(load, 500);
export const shownQuestion = () => shown;
export const forgetHistory = () => (history = null);

export function focusDetail() {
  byId("detail").focus({ preventScroll: true });
  byId("name").parentNode.scrollIntoView({ block: "nearest" });
}

/** Make a request that would fail one of this panel's, were that on its way. */
export async function withoutPolling(request) {
  paused = true;
  await refreshDetail();
  await request().finally(() => (paused = false));
}

async function load() {
  const { question: name, robot } = view();
  if (paused) return;
  if (!name) return showNothing("No question is chosen.");
  const question = await findQuestion(name);
  if (!question) return showNothing(`There is no question named ${name}. It may have been deleted.`);
  const recent = history?.name === name ? history : (history = new History(name));
  if (!isPooled()) await recent.extend();
  if (name === selected() && robot === view().robot) await showQuestion(question, recent);
}

function showNothing(reason) {
  shown = history = null;
  show(byId("detail-empty"), reason);
  byId("detail-body").hidden = true;
}

async function showQuestion(question, recent) {
  byId("detail-empty").hidden = true;
  byId("detail-body").hidden = byId("detail-body").inert = false;
  const isNew = question.name !== shown?.name;
  shown = question;
  if (isNew) {
    byId("values-box").hidden = true;
    watch("detail", [question.name]);
    showFrame(latest.frame); // A robot at rest sends no other.
  }
  write(byId("name"), question.name);
  write(byId("algorithm"), question.algorithm);
  fill(byId("words"), words(question, partsOf(session.spec).length > 0));
  fill(byId("symbols"), symbols(question));
  showProgress(question);
  showInterval(question.low, question.high);
  const isSound = !isGuess(question.trust);
  showMembers(isSound ? question.members : null);
  if (isPooled()) return;
  showCalibration(isSound && chances(recent), `Over the last ${count(recent.step.length)} frames, and more while this stays open.`);
  byId("curve-box").hidden = !isSound;
  await Promise.all([plotTrace(recent, question), isSound && plotCurve(recent.curve, question)]);
}

function showInterval(low, high) {
  const share = shown.interval && level(shown.interval);
  const known = `${share} of the time, the return should lie between ${number(low)} and ${number(high)}.`;
  const unknown = `Its ${share} interval is not known: too few returns have been seen.`;
  show(byId("interval"), share && !isGuess(shown.trust) ? (low == null ? unknown : known) : "");
  write(byId("interval-key"), `${share} interval`);
}

function showProgress(question) {
  const { status, backfill } = question;
  write(byId("status"), status);
  byId("status").dataset.status = status;
  write(byId("freeze"), status === "frozen" ? "Unfreeze" : "Freeze");
  showTrust(question.trust);
  show(byId("note"), question.note, withCode);
  for (const [key, { cell, format }] of cells) {
    write(cell, format(question[key]));
    cell.parentNode.hidden = isGuess(question.trust) && !OF_A_GUESS.includes(key);
  }
  cells.get("score").cell.dataset.tone = scoreTone(question.score);
  byId("backfill").hidden = !backfill;
  if (!backfill) return;
  const [label, bar] = byId("backfill").children;
  write(label, `Learning from the past: ${count(backfill.done)} of ${count(backfill.total)} frames`);
  bar.value = backfill.done / Math.max(backfill.total, 1);
}

function showFrame({ predictions, low = {}, high = {}, q = {}, best }) {
  if (!shown || !Object.hasOwn(predictions, shown.name)) return;
  write(cells.get("prediction").cell, number(predictions[shown.name]));
  if (Object.hasOwn(low, shown.name)) showInterval(low[shown.name], high[shown.name]);
  const values = predictions[shown.name] !== null && Object.hasOwn(q, shown.name) && q[shown.name];
  byId("values-box").hidden = !values;
  if (!values) return;
  const least = Math.min(0, ...Object.values(values));
  const most = Math.max(0, ...Object.values(values));
  const bars = Object.entries(values).map(([action, value]) => {
    const { node, set } = gauge(action);
    set(number(value), (value - least) / (most - least));
    node.classList.toggle("best", action === best[shown.name]);
    return node;
  });
  byId("values").replaceChildren(...bars);
}

function listMeasures() {
  cells.clear();
  byId("measures").replaceChildren();
  const measures = { ...FIRST, ...session.schemas.Measures.properties };
  for (const [key, { type, description }] of Object.entries(measures)) {
    const entry = byId("measures").appendChild(term(TITLES[key] ?? title(key), description));
    entry.dataset.measure = key;
    const format = FORMATS[key] ?? (type.includes("integer") ? count : number);
    cells.set(key, { cell: entry.lastChild, format });
  }
}

export function startDetail() {
  onRobotChange(() => (shown = history = null));
  byId("back").addEventListener("click", () => go({ question: null }));
  onNavigate(() => {
    // Until the next one has come, the last one's buttons must not pass for its own.
    byId("detail-body").inert = selected() !== shown?.name;
    refreshDetail();
  });
  onFrame(showFrame);
  onConnect(forgetHistory);
  onPooling(forgetHistory);
  onConnect(listMeasures);
}
