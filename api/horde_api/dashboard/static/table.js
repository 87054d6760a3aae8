// One page of the questions. The server searches and sorts, so their number costs the page nothing.

import { go, onNavigate, selected, view } from "./address.js";
import { getOwn, Refusal } from "./api.js";
import { arrowKeys, askedPage, CAN_HOVER, heading, markSort, PAGE, pager, pageWithin, placeRows, rangeOf } from "./listing.js";
import { onFrame, watch } from "./live.js";
import { Order } from "./order.js";
import { poll } from "./poll.js";
import { byId, element, show, write } from "./shared/dom.js";
import { number, score, scoreTone, shortCount, tenths } from "./shared/format.js";
import { isGuess } from "./shared/trust.js";

const PARTS = { sort: "sort", page: "page" };
const IDLE_MS = 10_000;
const ONE_COLUMN = matchMedia("(max-width: 899px)");
const COLUMNS = [
  { key: "prediction", title: "Prediction", format: number },
  { key: "score", title: "Score", format: score },
  { key: "surprise", title: "Surprise", format: tenths },
  { key: "support", title: "Support", format: shortCount },
];

let order = null;
let rows = new Map();
let touchedAt = -Infinity;
let mustReorder = false;

export const refreshTable = poll(load, 2000);

/** Refresh the rows and their order, even if the table is being used. */
export function reorderTable() {
  mustReorder = true;
  return refreshTable();
}

/** The button of the first row, if there is one. */
export const firstName = () => byId("rows").querySelector("button");

const showPosition = pager(PARTS, "previous", "next");

function isInUse() {
  const table = byId("rows");
  const isPointedAt = CAN_HOVER.matches && byId("list").matches(":hover");
  const isRecent = performance.now() - touchedAt < IDLE_MS;
  return rows.size && (askedPage(PARTS) > 1 || isPointedAt || isRecent || table.querySelector(":focus-visible"));
}

async function load() {
  const [address, fresh] = [location.hash, new Order(view())];
  try {
    await fresh.reach(1);
  } catch (error) {
    if (error instanceof Refusal) showPage([], [], error.message); // Addresses can be mistyped.
    throw error;
  }
  if (mustReorder || !order?.asksTheSameAs(fresh) || !isInUse()) order = fresh;
  mustReorder = false;
  await order.reach(askedPage(PARTS) * PAGE);
  const page = pageWithin(PARTS, order.total);
  let names = order.names.slice((page - 1) * PAGE, page * PAGE);
  const query = { match: names, sort: view().sort };
  const { questions } = names.length ? await getOwn("v1/questions", query) : { questions: [] };
  if (address !== location.hash) return;
  if (order === fresh) names = fresh.settle((page - 1) * PAGE, names, questions);

  showPage(names, questions, names.length ? rangeOf(page, names.length, order.total) : whyEmpty());
  showPosition(page, order.total);
  byId("reorder").classList.toggle("unseen", order.beginsAs(fresh));
  if (!selected() && names.length && !ONE_COLUMN.matches) go({ question: names[0] }, { replace: true });
}

function whyEmpty() {
  const { search, only } = view();
  if (only) return search ? "No name matches among these." : "There are none of these.";
  return search ? "No name matches." : "No questions yet.";
}

function newRow(name) {
  // Long names differ at their ends, so they wrap, by preference between their parts.
  const parts = name.split(/(?=[_@:])/).flatMap((part) => [part, element("wbr")]);
  const button = element("button", {}, ...parts);
  const status = element("small");
  const cells = COLUMNS.map(({ key }) => element("td", { "data-column": key, class: "live" }));
  const row = element("tr", {}, element("td", {}, button, " ", status), ...cells);
  row.addEventListener("click", () => go({ question: name }));
  return { row, button, status, cells };
}

function showPage(names, questions, position) {
  rows = new Map(names.map((name) => [name, rows.get(name) ?? newRow(name)]));
  const states = new Map(questions.map((question) => [question.name, question]));
  for (const [name, { status, cells }] of rows) {
    const question = states.get(name) ?? { status: "deleted" };
    status.dataset.status = question.status;
    show(status, question.status === "learning" ? "" : question.status);
    COLUMNS.forEach(({ key, format }, i) => write(cells[i], format(question[key])));
    cells[1].dataset.tone = isGuess(question.trust) ? "bad" : scoreTone(question.score);
    if (isGuess(question.trust)) ["guess", "–"].forEach((text, i) => write(cells[1 + i], text));
  }
  placeRows(byId("rows"), [...rows.values()].map(({ row }) => row));
  write(byId("count"), position);
  watch("table", names);
  markView();
}

function markView() {
  for (const [name, { row }] of rows) row.ariaCurrent = String(name === selected());
  markSort(PARTS, byId("columns"));
}

/** In one column, the list and a question take turns on the screen. */
function scrollToView({ oldURL }) {
  if (!ONE_COLUMN.matches) return;
  const left = new URLSearchParams(new URL(oldURL).hash.slice(1)).get("question");
  if (selected()) scrollTo(0, 0);
  else rows.get(left)?.row.scrollIntoView({ block: "center" });
  touchedAt = performance.now();
}

export function startTable() {
  byId("columns").append(
    heading(PARTS, "name", "Name", ["name", "-name"]),
    ...COLUMNS.map(({ key, title }) => heading(PARTS, key, title, [`-${key}`, key])),
  );
  byId("reorder").addEventListener("click", reorderTable);
  arrowKeys(byId("rows"), byId("search"));
  for (const use of ["pointerdown", "pointerleave", "keydown"]) {
    byId("list").addEventListener(use, () => (touchedAt = performance.now()));
  }
  onNavigate(markView);
  onNavigate(scrollToView);
  onNavigate(refreshTable);
  onFrame(({ predictions }) => {
    for (const [name, value] of Object.entries(predictions)) {
      if (rows.has(name)) write(rows.get(name).cells[0], number(value));
    }
  });
}
