// Several robots on one page: who is live, in alarm, somewhere new or predicted worst.
// There are a thousand or so at most, so the page sorts and searches them itself.

import { addressWith, go, nameOf, onNavigate, onRobotChange, view } from "./address.js";
import { get } from "./api.js";
import { arrowKeys, CAN_HOVER, heading, markSort, PAGE, pager, pageWithin, placeRows, rangeOf } from "./listing.js";
import { poll } from "./poll.js";
import { byId, element, show, write } from "./shared/dom.js";
import { count, duration, score, scoreTone, shortCount } from "./shared/format.js";
import { longestWait, onPooling } from "./status.js";

const PARTS = { sort: "robots_sort", page: "robots_page" };

const isLive = ({ silent_for: seconds }) => seconds !== null && seconds < longestWait();

const GROUPS = {
  "": { title: "All", has: () => true },
  live: { title: "Live", has: isLive, tone: "good" },
  silent: { title: "Not sending", has: (robot) => !isLive(robot), tone: "warn" },
  alarm: { title: "In alarm", has: ({ alarm }) => Boolean(alarm), tone: "bad" },
  new: { title: "Somewhere new", has: ({ novelty }) => novelty > 1, tone: "warn" },
  worst: { title: "Behind a guess", has: ({ score }) => score >= 1, tone: "warn" },
};

/** Each gives a cell's text and tone. */
const COLUMNS = {
  silent_for: { title: "State", cell: state },
  novelty: { title: "Novelty", cell: ({ novelty }) => [score(novelty), novelty > 1 ? "warn" : ""] },
  score: { title: "Score", cell: (robot) => [score(robot.score), scoreTone(robot.score)] },
  step: { title: "Frames", cell: ({ step }) => [shortCount(step), ""] },
};

const lastIfUnknown = (value) => value ?? Number.MAX_VALUE;

/** The usual order. An alarm with a sensor to blame must not be lost among those of an outage. */
const URGENCY = [
  ({ alarm, blame }) => (alarm ? (blame ? -2 : -1) : 0),
  ({ novelty }) => -(novelty > 1),
  (robot) => Number(isLive(robot)),
  ({ score }) => lastIfUnknown(score && -score),
];

const byName = new Intl.Collator("en", { numeric: true }).compare;
const listeners = [];
const showPosition = pager(PARTS, "robots-previous", "robots-next");
let robots = [];
let rows = new Map();
let askedFor = null;

/** Call `listener` with each list of the robots. One robot's view of a fleet asks for none. */
export const onRobots = (listener) => listeners.push(listener);
export const refreshFleet = poll(load, 1500);

function state(robot) {
  if (isLive(robot)) return ["Live", "good"];
  const [word, tone] = robot.connected ? ["Silent", "warn"] : ["Offline", "bad"];
  return [robot.silent_for === null ? word : `${word} ${duration(robot.silent_for)}`, tone];
}

function inOrder(found) {
  const sort = view().robots_sort ?? "";
  const [key, sign] = [sort.replace(/^-/, ""), sort.startsWith("-") ? -1 : 1];
  if (key === "name") return found.sort((a, b) => sign * byName(a.name ?? "", b.name ?? ""));
  const ranks = Object.hasOwn(COLUMNS, key) ? [(robot) => lastIfUnknown(robot[key] && sign * robot[key])] : URGENCY;
  return found.sort((a, b) => ranks.reduce((order, rank) => order || rank(a) - rank(b), 0));
}

function newRow(name) {
  const [link, remark] = [element("a", {}, nameOf(name)), element("small")];
  const cells = Object.keys(COLUMNS).map((key) => element("td", { "data-column": key }));
  const row = element("tr", {}, element("td", {}, link, " ", remark), ...cells);
  row.addEventListener("click", ({ target }) => target === link || link.click());
  return { row, link, remark, cells };
}

function fillRow({ link, remark, cells }, robot) {
  link.href = addressWith({ robot: robot.name ?? "", alarm: null });
  show(remark, robot.alarm ? `Alarm: ${robot.blame ?? "silent"}` : robot.note);
  remark.dataset.tone = robot.alarm ? "bad" : "warn";
  Object.values(COLUMNS).forEach(({ cell }, i) => {
    const [text, tone] = cell(robot);
    write(cells[i], text);
    cells[i].dataset.tone = tone;
  });
}

function showGroups() {
  for (const button of byId("robot-groups").children) {
    const { has, tone = "" } = GROUPS[button.value];
    const members = robots.filter(has).length;
    write(button.lastChild, count(members));
    button.lastChild.dataset.tone = members ? tone : "";
    button.ariaPressed = String(button.value === (view().robots ?? ""));
  }
  // Without `--normal` nothing is watched, and a count of none would reassure.
  byId("robot-groups").querySelector("[value=alarm]").hidden = robots.every(({ anomaly, alarm }) => anomaly === null && !alarm);
}

function showFleet() {
  const { robots: group, robots_search: search, robots_sort: sort, robots_page: asked } = view();
  const words = (search ?? "").toLowerCase().split(/\s+/);
  const { has } = GROUPS[Object.hasOwn(GROUPS, group) ? group : ""];
  const found = inOrder(robots.filter((robot) => has(robot) && words.every((word) => nameOf(robot.name).toLowerCase().includes(word))));
  const page = pageWithin(PARTS, found.length);
  let listed = found.slice((page - 1) * PAGE, page * PAGE);

  // Under the pointer or the keyboard's focus, the values change and the rows hold still.
  const isInUse = byId("robot-rows").matches(CAN_HOVER.matches ? ":hover, :has(:focus-visible)" : ":has(:focus-visible)");
  const asking = JSON.stringify([group, search, sort, asked]);
  if (isInUse && asking === askedFor) listed = [...rows.keys()].flatMap((name) => robots.filter((robot) => robot.name === name));
  askedFor = asking;

  rows = new Map(listed.map(({ name }) => [name, rows.get(name) ?? newRow(name)]));
  for (const robot of listed) fillRow(rows.get(robot.name), robot);
  placeRows(byId("robot-rows"), [...rows.values()].map(({ row }) => row));
  write(byId("robots-count"), listed.length ? rangeOf(page, listed.length, found.length) : "There are none of these.");
  showPosition(page, found.length);
  markSort(PARTS, byId("robot-columns"));
  showGroups();
}

async function load() {
  if (view().robot !== null) return;
  ({ robots } = await get("v1/robots"));
  if (robots.length > 1) showFleet();
  for (const listener of listeners) listener(robots);
}

function groupButton([value, { title }]) {
  const button = element("button", { value }, `${title} `, element("b"));
  button.addEventListener("click", () => go({ robots: value, robots_page: null }));
  return button;
}

function startSearch() {
  const box = byId("robots-search");
  const follow = () => box.value.trim() === (view().robots_search ?? "") || (box.value = view().robots_search ?? "");
  box.addEventListener("input", () => {
    go({ robots_search: box.value.trim(), robots_page: null }, { replace: view().robots_search !== null });
  });
  box.addEventListener("keydown", (event) => {
    if (!["ArrowDown", "Enter"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    showFleet();
    byId("robot-rows").querySelector("a")?.[event.key === "Enter" ? "click" : "focus"]();
  });
  onNavigate(follow);
  follow();
}

export function startFleet() {
  byId("robot-groups").append(...Object.entries(GROUPS).map(groupButton));
  byId("robot-columns").append(
    heading(PARTS, "name", "Robot", ["name", "-name"]),
    ...Object.entries(COLUMNS).map(([key, { title }]) => heading(PARTS, key, title, [`-${key}`, key])),
  );
  arrowKeys(byId("robot-rows"), byId("robots-search"));
  startSearch();
  onNavigate(() => robots.length > 1 && showFleet());
  onPooling(refreshFleet);
  let last = view().robot;
  onRobotChange(() => {
    // Back from a robot's view, the keyboard goes on from its row.
    if (view().robot === null) (rows.get(last || null)?.link ?? byId("fleet")).focus();
    last = view().robot;
    refreshFleet();
  });
}
