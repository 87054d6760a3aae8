// The inputs of the form that asks a question. Each knows how to read itself and show an error.

import { actionsOf, partsOf } from "./sensors.js";
import { element, write } from "./shared/dom.js";
import { title } from "./shared/format.js";

const SECONDS = { ms: 0.001, min: 60 };

/** What was typed: a number if it reads as one, and nothing if it is blank. */
function typed(input) {
  const text = input.value.trim();
  if (!text) return undefined;
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

function field(key, label, hint, input, read, ...extra) {
  const id = `ask-${key}`;
  input.id = id;
  input.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
  const error = element("p", { id: `${id}-error`, class: "error" });
  const node = element(
    "div",
    { class: "field" },
    element("label", { for: id }, label),
    input,
    ...extra,
    error,
    element("p", { id: `${id}-hint`, class: "quiet" }, hint),
  );
  return { key, label: label.replace(/ .$/, ""), node, input, error, read }; // Without its symbol.
}

function textInput(attributes) {
  return element("input", { autocapitalize: "off", ...attributes });
}

function name() {
  const input = textInput({});
  return field("name", "Name", "Letters, digits and _ . @ : - [ ]", input, () => input.value.trim() || undefined);
}

function expression(key, label, hint) {
  const input = textInput({ "data-expression": "" });
  return field(key, label, hint, input, () => typed(input));
}

function figure(key, label, hint) {
  const input = textInput({ inputmode: "decimal" });
  return field(key, label, hint, input, () => typed(input));
}

/** `options` holds pairs of a text and the value that it stands for. */
function menu(options) {
  const input = element("select", {}, ...options.map(([text]) => element("option", {}, text)));
  return { input, chosen: () => options[input.selectedIndex][1] };
}

function choice(key, label, hint, options) {
  const { input, chosen } = menu(options);
  return field(key, label, hint, input, chosen);
}

const plain = (names) => names.map((text) => [text, text]);

/** One entry of a policy that is a map. It has a place of its own for its error. */
function part(name, placeholder, blank) {
  const id = `ask-policy.${encodeURIComponent(name)}`;
  const input = textInput({ id, "data-expression": "", "aria-describedby": `${id}-error`, placeholder });
  const error = element("p", { id: `${id}-error`, class: "error" });
  const node = element("div", {}, element("label", { for: id }, name), input, error);
  return { key: `policy.${name}`, node, input, error, read: () => [name, typed(input) ?? blank] };
}

/** A menu of `options`, and last one that is called `mapTitle` and reveals the `parts`. */
function policy(options, mapTitle, parts) {
  const MAP = Symbol("map");
  const others = parts.length ? [...options, [mapTitle, MAP]] : [];
  const { input, chosen } = menu([["Whatever the robot does"], ...others]);
  const box = element("div", { class: "parts", hidden: "" }, ...parts.map(({ node }) => node));
  input.addEventListener("change", () => (box.hidden = chosen() !== MAP));
  const read = () => (chosen() === MAP ? Object.fromEntries(parts.map((each) => each.read())) : chosen());
  return { ...field("policy", "Policy π", "How the robot is supposed to act", input, read, box), parts };
}

function discretePolicy(actions) {
  const always = actions.map((action) => [`Always ${action}`, action]);
  const weights = actions.map((action) => part(action, "0"));
  return policy([...always, ["Greedy: its own best action", "greedy"]], "A mix of actions…", weights);
}

function continuousPolicy(parts) {
  const values = parts.map(({ name, range }) => part(name, range.join(" to "), null));
  return policy([], "An expression for each part…", values);
}

function horizon() {
  const input = textInput({});
  function read() {
    const [, amount, unit] = input.value.match(/^\s*([\d.]+)\s*(ms|s|sec|seconds?|min)\s*$/i) ?? [];
    return Number(amount) * (SECONDS[unit?.toLowerCase()] ?? 1) || typed(input);
  }
  return field("horizon", "Horizon", "How far to look ahead, in seconds", input, read);
}

function interval() {
  const input = textInput({});
  const read = () => Number(input.value.match(/^\s*([\d.]+)\s*%\s*$/)?.[1]) / 100 || typed(input);
  return field("interval", "Interval", "For a band that holds the return this often, such as 0.9", input, read);
}

export function questionFields(spec) {
  return [
    name(),
    partsOf(spec).length ? continuousPolicy(partsOf(spec)) : discretePolicy(actionsOf(spec)),
    expression("reward", "Reward r", "Paid every step; dt counts seconds"),
    choice("average", "Answer as", "An average is in the reward's own unit", [
      ["A sum"],
      ["An average", true],
    ]),
    expression("termination", "Termination β", "When the question ends: a condition or a chance"),
    expression("outcome", "Outcome z", "Paid once, at termination"),
    horizon(),
    expression("discount", "Discount d", "Per step, in place of a horizon"),
    interval(),
  ];
}

/** A field's description in the API, with its default. */
function hintOf({ description, default: usual }) {
  const text = description.replaceAll("`", "").replace(/\.$/, "");
  return usual == null ? text : `${text}. ${usual} if left blank`;
}

/** The menu of algorithms, and their settings, of which only the chosen one's are shown and sent. */
function algorithmFields(schemas) {
  const described = schemas.Question.properties;
  const algorithms = described.algorithm.oneOf.filter((each) => each.const);
  const options = [["automatic"], ...plain(algorithms.map((each) => each.const))];
  const algorithm = choice("algorithm", "Algorithm", "", options);
  const settings = [...new Set(algorithms.flatMap((each) => each["x-settings"]))].map((key) => {
    const setting = figure(key, title(key), hintOf(described[key]));
    const value = () => (setting.read() === "null" ? null : setting.read());
    return { ...setting, read: () => (setting.node.hidden ? undefined : value()) };
  });
  function follow() {
    const chosen = algorithms.find((each) => each.const === algorithm.read());
    write(algorithm.node.lastChild, hintOf(chosen ?? described.algorithm));
    for (const { key, node } of settings) node.hidden = chosen?.["x-settings"].includes(key) === false;
  }
  algorithm.input.addEventListener("change", follow);
  follow();
  return [algorithm, ...settings];
}

export function learningFields(spec, schemas) {
  const sets = Object.keys(spec.features ?? {}).filter((set) => set !== "default");
  const [algorithm, ...settings] = algorithmFields(schemas);
  const lambda = expression("lambda", "Lambda λ", "The trace's decay. Giving any, even 0.9, swaps auto for td or gq");
  return [
    choice("features", "Features x", "A set from the spec", [["default"], ...plain(sets)]),
    algorithm,
    ...[lambda, ...settings].map((each) => ({ ...each, tunes: true })),
  ];
}
