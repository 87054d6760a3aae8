// The report of a replay: its conclusion, the signals and the questions, the best first.

import { words } from "../dashboard/static/shared/definition.js";
import { byId, element, withCode, write } from "../dashboard/static/shared/dom.js";
import { count, duration, plural } from "../dashboard/static/shared/format.js";
import { isGuess } from "../dashboard/static/shared/trust.js";
import { addressWith, period as scoredPart } from "./address.js";
import { data } from "./embedded.js";
import { FIGURES, link, startQuestion } from "./question.js";

const limits = { signals: 100, questions: 25 };
let period = null;

const isLearned = (ratio) => ratio !== null && ratio < 1;

function conclude() {
  const scores = data.questions.map((question) => question[period]);
  const scored = scores.map(({ ratio }) => ratio).filter((ratio) => ratio !== null);
  const guesses = scores.filter(({ trust }) => isGuess(trust)).length;
  const unscored = scores.length - scored.length - guesses;
  const parts = [
    scored.length ? `${count(scored.filter(isLearned).length)} of ${plural(scored.length, "question")} beat both guesses` : "No question has a score",
    unscored && scored.length && `${count(unscored)} more could not be scored`,
    guesses && `${count(guesses)} ${guesses > 1 ? "are only guesses" : "is only a guess"}, and not counted`,
  ];
  const tally = `${parts.filter(Boolean).join("; ")}.`;

  const plain = data.signals.filter(({ whatIf }) => !whatIf);
  const namesOf = (signals) => new Set(signals.map(({ name }) => name)).size;
  const predicted = plain.filter((signal) => signal[period].is_predicted);
  const well = predicted.filter((signal) => signal[period].grade === "Predicted well");
  const verdict =
    `${count(namesOf(predicted))} of ${plural(namesOf(plain), "signal")} could be predicted` +
    (predicted.length ? `, ${count(namesOf(well))} of them well.` : ".");
  const isJudged = plain.some((signal) => signal[period].best !== null);
  write(byId("conclusion"), isJudged ? verdict : tally);
  write(byId("tally"), isJudged ? tally : "");
}

function scoreCell(question) {
  if (!question) return element("td");
  const { ratio, score, remark } = question[period];
  const anchor = link(question, score);
  anchor.title = anchor.ariaLabel = `${question.name}: ${ratio === null ? remark : score}`;
  const cell = element("td", { class: "score" }, anchor);
  if (ratio === null) return cell;
  cell.classList.add(isLearned(ratio) ? "better" : "worse");
  const strength = Math.min(1, Math.abs(Math.log(ratio)) / Math.log(6));
  cell.style.setProperty("--strength", `${Math.round(12 + 88 * strength)}%`);
  return cell;
}

/** A row whose name and remark take a line each on a phone. A click on it opens `question`. */
function row(question, name, remark, cells) {
  const head = element("th", { scope: "row" }, link(question, name[0]), " ", element("small", {}, name[1]));
  const node = element("tr", {}, head, element("td", { class: "remark" }, ...remark), ...cells);
  node.addEventListener("click", ({ target }) => target.closest("a") || head.firstChild.click());
  return node;
}

function signalRow(signal) {
  const { grade, reason, best, is_predicted: isPredicted } = signal[period];
  const questions = signal.questions.map((index) => data.questions[index]);
  const verdict = element("b", { "data-tone": isPredicted ? "good" : "" }, isPredicted ? grade : `${grade}:`);
  const first = questions.find((question) => question && (best === null || question[period].ratio === best));
  return row(first, [signal.name, signal.detail], [verdict, ` ${reason}`], questions.map(scoreCell));
}

const asks = (question) => words(question, data.continuous).map((part) => part.textContent ?? part).join("");

function questionRow(question) {
  const errors = Object.keys(FIGURES).slice(1).map((key) => element("td", {}, question[period][key]));
  return row(question, [question.name, asks(question)], [question[period].remark], [scoreCell(question), ...errors]);
}

const TABLES = {
  signals: {
    titles: ["Signal", "Verdict", ...data.horizons.map((seconds) => `${seconds} s`)],
    rank: (signal) => signal[period].best,
    text: (signal) => `${signal.name} ${signal.detail}`,
    rowOf: signalRow,
  },
  questions: {
    titles: ["Question", "Remark", ...Object.values(FIGURES)],
    rank: (question) => question[period].ratio,
    text: (question) => `${question.name} ${question.reward} ${question[period].remark}`,
    rowOf: questionRow,
  },
};

function showTable(id) {
  const { titles, rank, text, rowOf } = TABLES[id];
  const wanted = byId(`${id}-search`).value.toLowerCase().split(/\s+/);
  const found = data[id]
    .filter((item) => wanted.every((word) => text(item).toLowerCase().includes(word)))
    .sort((a, b) => (rank(a) ?? Number.MAX_VALUE) - (rank(b) ?? Number.MAX_VALUE))
    .sort((a, b) => Boolean(a.whatIf) - Boolean(b.whatIf));
  const headings = titles.map((title) => element("th", { scope: "col" }, title));
  byId(id).style.setProperty("--figures", titles.length - 2);
  byId(id).replaceChildren(
    element("caption", {}, found.length ? "" : "Nothing matches."),
    element("thead", {}, element("tr", {}, ...headings)),
    element("tbody", {}, ...found.slice(0, limits[id]).map(rowOf)),
  );
  const left = found.length - limits[id];
  byId(`${id}-more`).hidden = left <= 0;
  write(byId(`${id}-more`), `Show more (${count(left)} left)`);
}

/** The tables stay as they are while a question opens and closes, and so does the focus in them. */
function showScores() {
  if (period === scoredPart()) return;
  period = scoredPart();
  for (const button of document.querySelectorAll("[data-period]")) button.ariaPressed = String(button.dataset.period === period);
  conclude();
  Object.keys(TABLES).forEach(showTable);
}

function start() {
  const robots = data.robots.length > 1 ? ` from ${count(data.robots.length)} robots` : "";
  const length = `${duration(data.frames / data.rate)}${robots} at ${data.rate} Hz`;
  const facts = [plural(data.frames, "frame"), length, plural(data.questions.length, "question")];
  write(byId("facts"), facts.join(" · "));
  byId("notes").append(...data.notes.map((note) => element("li", {}, ...withCode(note))));
  byId("notes-section").hidden = !data.notes.length;
  byId("signals-section").hidden = !data.signals.length;

  for (const button of document.querySelectorAll("[data-period]")) {
    button.addEventListener("click", () => {
      history.replaceState(null, "", addressWith({ scored: button.dataset.period === "late" && "second-half" }));
      showScores();
    });
  }
  addEventListener("hashchange", showScores);
  for (const id of Object.keys(TABLES)) {
    byId(`${id}-search`).addEventListener("input", () => showTable(id));
    byId(`${id}-more`).addEventListener("click", () => {
      const listed = limits[id];
      limits[id] *= 4;
      showTable(id);
      byId(id).tBodies[0].rows[listed].querySelector("a").focus();
    });
  }
  showScores();
  startQuestion();
}

start();
