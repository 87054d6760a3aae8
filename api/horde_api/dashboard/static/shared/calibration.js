// Whether the chance of an event meant what it said: did 30% come true 30% of the time?

import { byId, element, fill, write } from "./dom.js";
import { percent } from "./format.js";

const EDGES = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95, Infinity];
const [LEAST_FRAMES, LEAST_SEEN] = [10, 0.5];
/** Neighbouring frames share their outcome, so the evidence is weighed by stretches of them. */
const STRETCHES = 24;
const SURE = 2.5; // Standard errors.

/** Within 8 points of an even chance, but within 2 of a rare event's. */
const isNear = (said, happened) => Math.abs(said - happened) < Math.max(0.02, 0.16 * Math.sqrt(said * (1 - said)));

const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * For each range of predictions: what was `said` on average, what `happened`, and a `verdict`.
 *
 * Counting only the returns that were seen whole would favour events, which end them early. So all
 * count, `completed` by the prediction where they were cut, and their errors are taken over the
 * shares that were `seen`. Where all is seen, `happened` is the plain mean of the returns. A
 * range is left out if most of its returns were not seen.
 */
export function calibration({ prediction, completed, seen }) {
  const bins = EDGES.map(() => ({ frames: 0, said: 0, weight: 0, errors: Array(STRETCHES).fill(0) }));
  prediction.forEach((chance, i) => {
    if (chance == null || completed[i] == null) return;
    const bin = bins[EDGES.findIndex((edge) => chance < edge)];
    bin.frames += seen[i] > 0;
    bin.said += seen[i] * chance;
    bin.weight += seen[i];
    bin.errors[Math.floor((i * STRETCHES) / prediction.length)] += completed[i] - chance;
  });
  const told = bins.filter(({ frames, weight }) => frames >= LEAST_FRAMES && weight >= LEAST_SEEN * frames);
  return told.map(({ said: total, weight, errors }) => {
    const within = (chance) => Math.min(Math.max(chance, 0), 1);
    const [said, happened] = [total, total + sum(errors)].map((each) => within(each / weight));
    const isSure = Math.abs(sum(errors)) > SURE * Math.hypot(...errors);
    const off = isSure ? `too ${said > happened ? "high" : "low"}` : "too few to tell";
    return { said, happened, verdict: isNear(said, happened) ? "about right" : off };
  });
}

function row({ said, happened, verdict }) {
  const bar = element("i", { style: `--share: ${100 * happened}%; --said: ${100 * said}%` });
  const tone = { "about right": "good", "too few to tell": "" }[verdict] ?? "warn";
  const words = element("span", { "data-tone": tone }, verdict);
  const figures = [`Said ${percent(said)}`, `came true ${percent(happened)}`];
  return element("li", {}, ...figures.map((text) => element("span", {}, text, " ")), bar, words);
}

/** Fill #calibration from `lines`, or hide its box if there are none or they show too little. */
export function showCalibration(lines, caption) {
  const rows = lines ? calibration(lines) : [];
  byId("calibration-box").hidden = !rows.length;
  fill(byId("calibration"), rows.map(row));
  write(byId("calibration-caption"), `${caption} The bar is what came true, and the mark what was said.`);
}
