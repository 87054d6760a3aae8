// The chosen question's two plots.

import { returns } from "./returns.js";
import { session } from "./session.js";
import { byId, colour, write } from "./shared/dom.js";
import { axis, band, draw, line, lonePoints, novelShade, shade, shadeAxis } from "./shared/plot.js";
import { isGuess } from "./shared/trust.js";
import { longestWait } from "./status.js";

/** How many times its usual span the plot may widen to, to show a pause and what came before. */
const WIDEST = 4;

/** A slow question needs a long view before any of its returns is complete. */
const framesShown = ({ discount }) => (discount > 0.96 && discount < 1 ? 1200 : 300);

/**
 * Each frame's seconds before the newest, and a function that puts a gap into a series at each pause.
 * A robot's own times are believed first: its frames may have been kept while the server was away.
 */
function timeline({ time, arrived }, period) {
  const pauses = time.map((_, i) => {
    const clock = time[i] != null && time[i + 1] != null ? time : arrived;
    return clock[i + 1] - clock[i] > longestWait() ? clock[i + 1] - clock[i] : 0;
  });
  const seconds = time.map(() => 0);
  for (let i = time.length - 2; i >= 0; i--) seconds[i] = seconds[i + 1] - (pauses[i] || period);
  const broken = (values, gap = () => null) => values.flatMap((value, i) => (pauses[i] ? [value, gap(value)] : [value]));
  return { x: broken(seconds, (before) => before + period), pauses, broken };
}

function whyNoTrace({ step, prediction }, { status, trust }) {
  if (status === "backfilling") return "Its answers will be plotted once it has learned from the past.";
  if (!step.length) return "No frame has come since this question was asked, or the server started.";
  if (isGuess(trust) || prediction.some((value) => value != null)) return null;
  return status === "diverged" ? "It has diverged, and gives no answer." : "It has no answer to plot yet.";
}

/** An average is paid its signal times 1 − d. Where that can be undone, the signal is plotted. */
function payments({ reward, followed }, { average, discount, outcome }) {
  const isSignal = average && typeof discount === "number" && !outcome;
  const paid = reward.map((value, i) => (followed[i] == null ? null : value / (isSignal ? 1 - discount : 1)));
  return { paid, isSignal, label: isSignal ? "Signal" : average ? "Reward: the signal times 1 − d" : "Reward" };
}

export function plotTrace(all, question) {
  const [frames, period] = [framesShown(question), 1 / session.spec.rate_hz];
  const history = all.last(frames);
  const { x, pauses, broken } = timeline(history, period);
  const { observed, completed } = returns(history);
  const { paid, isSignal, label } = payments(history, question);
  const isWhatIf = question.policy != null;
  // What it said before it was found to have no answer meant nothing.
  const hasAnswer = !(isGuess(question.trust) && question.prediction === null);
  const hasStrip = hasAnswer && !(isWhatIf && isSignal);
  const prediction = broken(history.prediction);
  const followed = broken(history.followed.map((share, i) => (pauses[i - 1] ? 0 : share)));
  const keyed = {
    reward: [line(label, x, broken(paid), "reward", { width: 1.5, shape: "vh" }, { yaxis: hasStrip ? "y2" : "y" })],
    prediction: hasAnswer && [line("Prediction", x, prediction, "prediction", { width: 2.5 }, lonePoints(prediction, "prediction"))],
    return: hasAnswer && [line("Return", x, broken(observed), "return", {}, lonePoints(broken(observed), "return"))],
    completed: hasAnswer && [line("Return, partly predicted", x, broken(completed), "return", { width: 1.2, dash: "dot" })],
    interval: hasAnswer && Boolean(question.interval) && [band("Interval", x, broken(history.low), broken(history.high), "prediction")],
    following: isWhatIf && [shade("Following π", x, followed, { fillcolor: `${colour("good")}22` })],
    novel: novelShade(x, broken(history.novelty)),
  };
  write(byId("reward-key"), label);
  for (const [key, traces] of Object.entries(keyed)) byId(`${key}-key`).hidden = !traces.length;
  byId("off-policy").hidden = !(isWhatIf && hasAnswer);
  const start = x.find((second) => second >= -WIDEST * frames * period);
  const axes = {
    xaxis: axis({ anchor: hasStrip ? "y2" : "y", ticksuffix: " s", range: [Math.min(start, -1), 0] }),
    yaxis: axis({ domain: [hasStrip ? 0.26 : 0, 1] }),
    yaxis2: axis({ domain: [0, 0.19], nticks: 3, rangemode: "tozero" }),
    yaxis3: shadeAxis(),
  };
  return draw(byId("trace"), Object.values(keyed).filter(Boolean).flat(), axes, whyNoTrace(history, question));
}

export function plotCurve({ step, score }, question) {
  const traces = [
    line("The better guess", step, step.map(() => 1), "quiet", { width: 1.5, dash: "dash" }, { hoverinfo: "skip" }),
    line("Score", step, score, "prediction", {}, lonePoints(score, "prediction")),
  ];
  const axes = {
    xaxis: axis({ nticks: 6, labelalias: { 0: "frame 0" } }),
    yaxis: axis({ range: [0, 1.1 * Math.max(1, Math.min(Math.max(...score), 2), score.at(-1))] }),
  };
  const why = question.score === null ? "It has had no score so far; see above." : "Its score is sampled now and then, as frames come.";
  return draw(byId("curve"), traces, axes, score.every((value) => value == null) && why);
}
