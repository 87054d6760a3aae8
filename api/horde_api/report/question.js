// One question of a replay, in a dialog. It is in the address, so Back closes it.

import { showCalibration } from "../dashboard/static/shared/calibration.js";
import { words } from "../dashboard/static/shared/definition.js";
import { byId, element, show, term, withCode, write } from "../dashboard/static/shared/dom.js";
import { level, number } from "../dashboard/static/shared/format.js";
import { showMembers } from "../dashboard/static/shared/members.js";
import { axis, band, draw, line, lonePoints, novelShade, onRecolour, shadeAxis } from "../dashboard/static/shared/plot.js";
import { isGuess, showTrust } from "../dashboard/static/shared/trust.js";
import { addressWith, chosenName, period } from "./address.js";
import { data, loadPlotly, series } from "./embedded.js";

export const FIGURES = {
  score: "Score",
  error: "Error",
  constant: "Constant",
  stays: "As it is",
  frames: "Frames",
};
const FEWEST_POINTS = 30;

let shown = null;
let lines = {};
let [first, last] = [0, 0]; // The points in view.

/** The lines hold one robot after another, and the plot shows one of them. */
const plotted = data.robots.filter(({ first, last }) => first <= last);
const robot = () => plotted[byId("robot").selectedIndex];

export const link = ({ name }, text) => element("a", { href: addressWith({ question: name }) }, text);

/** The span of the returns and of nearly all predictions: one wild answer must not flatten them. */
function heights(prediction, returns) {
  const sorted = (values) => values.filter((y) => y !== null).sort((a, b) => a - b);
  const answers = sorted(prediction);
  const wild = Math.floor(answers.length / 200);
  const kept = sorted([...returns, ...answers.slice(wild, answers.length - wild)]);
  const margin = 0.08 * (kept.at(-1) - kept[0]) || 1;
  return [kept[0] - margin, kept.at(-1) + margin];
}

async function plot() {
  await loadPlotly();
  const part = (name) => lines[name]?.slice(first, last + 1) ?? [];
  const [returns, signal, reward] = ["return", "signal", "reward"].map(part);
  const x = returns.map((_, i) => (first + i - robot().first + robot().lead) * data.spacing);
  // What it said before it was found to have no answer meant nothing.
  const isVoid = isGuess(shown.whole.trust) && shown.prediction === null;
  const prediction = isVoid ? [] : part("prediction");
  const bounds = isVoid ? [] : [...part("low"), ...part("high")];
  const isWhatIf = shown.policy !== null;
  const [low, high] = heights([...prediction, ...bounds, ...(isWhatIf ? signal : [])], returns);
  // Otherwise the signal is only background, and one that swings far beyond the other two would fill it.
  const fits = signal.filter((y) => y >= low && y <= high).length > (isWhatIf ? 0 : 0.8 * x.length);
  const has = (values) => values.some((y) => y !== null);
  const isRewardAlone = Number.isNaN(low) && has(reward);
  const keyed = {
    signal: fits && [line("Signal", x, signal, "signal", { width: 1 })],
    reward: has(reward) && [line("Reward", x, reward, "reward", { width: 1.2 }, { yaxis: isRewardAlone ? "y" : "y2" })],
    novel: novelShade(x, part("novelty")),
    interval: has(bounds) && [band("Interval", x, part("low"), part("high"), "prediction")],
    return: has(returns) && [line("Return", x, returns, "return", {}, lonePoints(returns, "return"))],
    prediction: has(prediction) && [line("Prediction", x, prediction, "prediction", { width: 1.3 })],
  };
  for (const [key, traces] of Object.entries(keyed)) byId(`${key}-key`).hidden = !traces.length;
  const hasStrip = has(reward) && !isRewardAlone;
  const axes = {
    xaxis: axis({ anchor: hasStrip ? "y2" : "y", ticksuffix: " s", range: [x[0], x.at(-1)] }),
    yaxis: axis(isRewardAlone ? {} : { range: [low, high], domain: [hasStrip ? 0.26 : 0, 1] }),
    yaxis2: axis({ domain: [0, 0.19], nticks: 3, rangemode: "tozero" }),
    yaxis3: shadeAxis(),
  };
  const traces = Object.values(keyed).filter(Boolean).flat();
  draw(byId("plot"), traces, axes, Number.isNaN(low) && !isRewardAlone && "It gave no answer here.");

  const [earlier, later] = [first === robot().first, last === robot().last];
  const atLimit = { earlier, later, "zoom-out": earlier && later, "zoom-in": last - first <= FEWEST_POINTS };
  // Not `disabled`, which would drop the keyboard's focus.
  for (const [id, isAt] of Object.entries(atLimit)) byId(id).ariaDisabled = String(isAt);
  const known = returns.findLastIndex((y) => y !== null);
  const gaps = returns.slice(0, known).includes(null) && "The return has gaps where it was cut short, or the robot left the policy.";
  const lack = isVoid ? "With no answer to plot, this is only what really happened." : known < 0 ? "No return was seen to its end here." : gaps;
  write(byId("plot-caption"), [`A point every ${number(data.spacing)} s.`, lack].filter(Boolean).join(" "));
}

/** Widen the view by `scale`, and move it by `shift` of its width. */
function move(scale, shift) {
  const { first: start, last: end } = robot();
  const width = Math.min(Math.round((last - first) * scale), end - start);
  first = Math.min(Math.max(Math.round((first + last - width) / 2 + shift * width), start), end - width);
  last = first + width;
  plot();
}

function plotWhole() {
  ({ first, last } = robot());
  plot();
}

function showChance(score) {
  const isLate = period() === "late";
  const scored = (line) => plotted.flatMap(({ first, last }) => line.slice(isLate ? Math.ceil((first + last) / 2) : first, last + 1));
  const [prediction, completed, seen] = ["prediction", "completed", "seen"].map((name) => lines[name] && scored(lines[name]));
  const span = `Over the ${isLate ? "second half" : "whole recording, learning included"}${plotted[1] ? ", for all robots" : ""}.`;
  showCalibration(seen && !isGuess(score.trust) && { prediction, completed, seen }, span);
}

function open(question) {
  const score = question[period()];
  shown = question;
  write(byId("name"), question.name);
  showTrust(score.trust);
  byId("words").replaceChildren(...words(question, data.continuous));
  const figures = Object.entries(FIGURES).map(([key, title]) => term(title, "", score[key]));
  byId("measures").replaceChildren(...figures);
  byId("measures").hidden = isGuess(score.trust);
  const remark = score.remark && !isGuess(score.trust) && `${score.ratio === null ? "No score" : "Note"}: ${score.remark}.`;
  show(byId("remark"), [remark, question.note].filter(Boolean).join(" "), withCode);
  show(byId("interval-key"), question.interval && `${level(question.interval)} interval`);
  showMembers(isGuess(score.trust) ? null : question.members);
  const keys = Object.entries({ ...question.lines, novelty: data.novelty });
  lines = Object.fromEntries(keys.map(([name, key]) => [name, series(key)]));
  showChance(score);
  byId("question").showModal();
  plotWhole();
}

export function startQuestion() {
  const dialog = byId("question");
  const named = () => data.questions.find((question) => question.name === chosenName());
  const follow = () => (named() ? open(named()) : dialog.close());
  let openedHere = false;
  addEventListener("hashchange", () => {
    openedHere = true;
    follow();
  });
  dialog.addEventListener("close", () => {
    if (!named() || dialog.open) return;
    if (openedHere) history.back();
    else history.replaceState(null, "", addressWith({ question: null }));
  });
  const moves = { earlier: [1, -0.5], later: [1, 0.5], "zoom-in": [1 / 3, 0], "zoom-out": [3, 0] };
  for (const [id, how] of Object.entries(moves)) {
    byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || move(...how));
  }
  byId("robot").append(...plotted.map(({ name }) => element("option", {}, name ?? "(no name)")));
  byId("robot-box").hidden = data.robots.length < 2;
  byId("robot").addEventListener("change", plotWhole);
  onRecolour(() => dialog.open && plot());
  follow();
}
