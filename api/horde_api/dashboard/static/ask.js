// The form that asks a new question. The server alone judges it.

import { go } from "./address.js";
import { Outage, request } from "./api.js";
import { focusDetail, refreshDetail } from "./detail.js";
import { discardDraft, restoreDraft, saveDraft, wasOpen } from "./draft.js";
import { learningFields, questionFields } from "./fields.js";
import { notify } from "./notice.js";
import { findProblems, problemOf, showProblems } from "./problems.js";
import { actionsOf, partsOf, sensorsOf } from "./sensors.js";
import { onConnect, session, tolerate } from "./session.js";
import { byId, element, show, withCode } from "./shared/dom.js";
import { onStatus } from "./status.js";
import { reorderTable } from "./table.js";

const TYPING_MS = 300;
const AWAY = "The server cannot be reached. Nothing that you typed is lost: ask again once it is back.";
const BACK = "The server is back: ask again.";

let fields = [];
let builtFor = null;
let lastExpression;
let problems = new Map();
let rechecking;
let isSending = false;

/** The stream's sensors and actions, each as an expression that reads it. */
function vocabulary(spec) {
  const sensors = sensorsOf(spec).flatMap(({ name, size, values, indices }) => {
    const read = /^[A-Za-z_]\w*$/.test(name) ? name : `obs(${JSON.stringify(name)})`;
    if (indices) return [];
    if (values) return values.map((value) => `${read} == ${JSON.stringify(value)}`);
    return size ? [`${read}[0]`, `min(${read})`] : [read];
  });
  const actions = actionsOf(spec).map((action) => `action == ${JSON.stringify(action)}`);
  const parts = partsOf(spec).map(({ name }) => `action.${name}`);
  return [...sensors, ...actions, ...parts, "dt"];
}

function insertButton(text) {
  const button = element("button", { type: "button" }, text);
  button.addEventListener("click", () => {
    const { selectionStart, selectionEnd } = lastExpression;
    lastExpression.setRangeText(text, selectionStart, selectionEnd, "end");
    lastExpression.focus();
    edited();
  });
  return button;
}

function build(spec) {
  const [question, learning] = [questionFields(spec), learningFields(spec, session.schemas)];
  byId("ask-fields").replaceChildren(...question.map(({ node }) => node));
  byId("ask-learning").replaceChildren(...learning.map(({ node }) => node));
  byId("ask-words").replaceChildren(...vocabulary(spec).map(insertButton));
  fields = [...question, ...learning];
  lastExpression = byId("ask-reward");
  problems = new Map();
  restoreDraft();
  showSwap();
}

const question = () => Object.fromEntries(fields.map(({ key, read }) => [key, read()]));
const backfills = () => byId("ask-backfill").checked && !byId("ask-backfill").disabled;

/** Left to itself the server takes `auto`, unless it is given what only the other algorithms need. */
function showSwap() {
  const { algorithm, policy } = question();
  const given = fields.find(({ tunes, read }) => tunes && read() !== undefined);
  const swap =
    `With ${given?.label} given, \`${policy ? "gq" : "td"}\` learns it in place of \`auto\`: step by step, ` +
    "with no memory and no study. To keep `auto`, leave that blank.";
  show(byId("ask-swap"), given && !algorithm && policy !== "greedy" ? swap : "", withCode);
}

function edited() {
  saveDraft();
  showSwap();
  show(byId("ask-error"), "");
  clearTimeout(rechecking);
  if (problems.size) rechecking = setTimeout(() => recheck().catch(tolerate), TYPING_MS);
}

/** Take away what has been corrected. A field that was in order is not blamed while half typed. */
async function recheck() {
  const turn = rechecking;
  const found = await findProblems(question(), backfills(), fields);
  if (turn !== rechecking) return;
  problems = new Map([...found].filter(([key]) => problems.has(key)));
  showProblems(problems, fields);
}

function open() {
  byId("ask").showModal();
  showProblems(problems, fields)?.focus();
  saveDraft();
}

/** Ask, and return nothing or why the question was not added. */
async function send(body) {
  try {
    const query = { backfill: backfills() };
    const { created } = await request("POST", "v1/questions", { query, body });
    return created.length ? null : new Error("There is already a question of this name.");
  } catch (error) {
    tolerate(error);
    return error;
  }
}

function showAdded(name) {
  discardDraft();
  build(session.spec);
  reorderTable();
  if (!byId("ask").open) return notify(`${name} has been asked.`, { Show: () => go({ question: name }) });
  byId("ask").close();
  go({ question: name });
  refreshDetail().then(focusDetail);
}

async function showRefusal(body, refusal) {
  const isAway = refusal instanceof Outage;
  problems = (!isAway && (await findProblems(body, backfills(), fields).catch(tolerate))) || new Map();
  if (!problems.size) problems = problemOf(refusal, fields);
  show(byId("ask-error"), problems.size ? "" : isAway ? AWAY : refusal.message, withCode);
  if (byId("ask").open) return showProblems(problems, fields)?.focus();
  const [first = refusal.message] = problems.values();
  notify(`${body.name || "The question"} was not asked. ${first}`, { "Back to the form": open });
}

async function submit(event) {
  event.preventDefault();
  if (isSending) return;
  isSending = true;
  clearTimeout(rechecking);
  rechecking = null;
  byId("ask-submit").ariaDisabled = "true";
  try {
    const body = question();
    const refusal = await send(body);
    await (refusal ? showRefusal(body, refusal) : showAdded(body.name));
  } finally {
    isSending = false;
    byId("ask-submit").ariaDisabled = null;
  }
}

export function startAsking() {
  const dialog = byId("ask");
  onConnect((spec) => {
    if (byId("ask-error").textContent === AWAY) show(byId("ask-error"), BACK);
    if (builtFor === JSON.stringify(spec)) return;
    builtFor = JSON.stringify(spec);
    build(spec);
    if (wasOpen() && session.canWrite) open();
  });
  onStatus(({ log }) => {
    byId("ask-backfill").disabled = !log;
    byId("ask-no-past").hidden = Boolean(log);
  });
  byId("ask-open").addEventListener("click", open);
  byId("ask-cancel").addEventListener("click", () => dialog.close());
  dialog.addEventListener("submit", submit);
  dialog.addEventListener("input", edited);
  dialog.addEventListener("close", saveDraft);
  dialog.addEventListener("focusin", ({ target }) => {
    if ("expression" in target.dataset) lastExpression = target;
  });
}
