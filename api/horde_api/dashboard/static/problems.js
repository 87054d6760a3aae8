// What is wrong with the form, said in the form's own words and shown by the control at fault.

import { findQuestion, request } from "./api.js";
import { fill, withCode } from "./shared/dom.js";

/** The server writes for people who edit a spec. These say the same to one who fills in a form. */
const REWORDED = [
  ["name", /^is required/, "Give it a name."],
  ["name", /^must be/, "Use up to 200 letters, digits and _ . @ : - [ ], with no spaces."],
  ["horizon", /^in /, "Give a number of seconds, such as 2 or 0.5."],
  ["horizon", /^with a `discount` of 1/, "With a Discount of 1 the answer would grow for ever. Give a Horizon or a Termination."],
  ["discount", /^in /, "Give a number from 0 to 1, such as 0.9, or an expression that reads a sensor."],
  ["average", /^multiplies/, "An average needs a Horizon, or a Discount below 1."],
  ["policy", /^must be a map that gives some action/, "Give at least one action a weight above 0."],
  ["policy", /^is missing/, "Give a number or an expression."],
];

function reworded(path, message, fields) {
  const known = REWORDED.find(([field, pattern]) => field === path.split(".")[0] && pattern.test(message));
  if (known) return known[2];
  const labels = new Map(fields.map(({ key, label }) => [key, label]));
  const text = message
    .replace(/^in (["']).*?\1, /, "") // The expression is in plain view.
    .replace(/^in pred\(\), /, "")
    .replace(/; inside YAML's.*/, "")
    .replace(/`(\w+)`/g, (quoted, key) => labels.get(key) ?? quoted);
  return `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith("?") ? "" : "."}`;
}

/** A message for each field at fault, or for `policy.PART`. */
export async function findProblems(question, backfill, fields) {
  const { problems } = await request("POST", "v1/check", { body: question });
  const found = new Map(Object.entries(problems).map(([path, message]) => [path, reworded(path, message, fields)]));
  if (!found.has("name") && (await findQuestion(question.name))) {
    const past = backfill ? " Only a new question can learn from the past." : "";
    found.set("name", `There is already a question of this name.${past} Choose another name, or delete it first.`);
  }
  return found;
}

/** A fault that lies among the questions, as a wrong pred() does, is only found by asking. */
export function problemOf({ field, message }, fields) {
  if (!fields.some(({ key }) => key === field)) return new Map();
  return new Map([[field, reworded(field, message.replace(/^question \S+: \w+: /, ""), fields)]]);
}

/** Show these and clear all others. Returns the first control at fault. */
export function showProblems(problems, fields) {
  const spots = fields.flatMap((field) => [field, ...(field.parts ?? [])]);
  for (const { key, input, error } of spots) {
    fill(error, withCode(problems.get(key) ?? ""));
    input.ariaInvalid = problems.has(key) ? "true" : null;
    if (problems.has(key)) input.closest("details")?.setAttribute("open", "");
  }
  return spots.find(({ key }) => problems.has(key))?.input;
}
