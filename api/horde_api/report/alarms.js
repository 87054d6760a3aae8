// The report of `horde detect`: the timeline, the alarms, and the sensors to blame.

import { area, drawSensors, drawStrip, remarkOn } from "../dashboard/static/shared/alarm_plot.js";
import { byId, colour, element, withCode, write } from "../dashboard/static/shared/dom.js";
import { count, title } from "../dashboard/static/shared/format.js";
import { line, onRecolour } from "../dashboard/static/shared/plot.js";
import { data, loadPlotly } from "./embedded.js";

const MOST_SHADED = 500;
const AXES = {
  step: { tickformat: ",d", tickprefix: "step " },
  seconds: { tickformat: ",.12~g", ticksuffix: " s" },
  clock: { type: "date", tickformat: "%H:%M:%S" },
  days: { type: "date", tickformat: "%H:%M, day %-j" },
};
let listed = 50;
let plotted = 12;

/** The chosen alarm is in the address, so that Back undoes the choice. */
const chosen = () => data.episodes[new URLSearchParams(location.hash.slice(1)).get("alarm") - 1];

/** The longest of the episodes that are in view, as spans to shade. */
function spansOf(episodes, [from, to]) {
  const spans = episodes.map(({ span }) => span).filter(([start, end]) => end >= from && start <= to);
  return spans.sort((a, b) => b[1] - b[0] - (a[1] - a[0])).slice(0, MOST_SHADED);
}

/** The first and the last point to draw: an episode, with as much again on either side. */
function pointsOf(episode) {
  if (!episode) return [0, data.x.length - 1];
  const [first, last] = [episode.first, episode.last].map((step) => Math.floor((step - 1) / data.stride));
  const margin = Math.max(last - first, 30);
  return [Math.max(first - margin, 0), Math.min(last + margin, data.x.length - 1)];
}

/** Each sensor that is blamed in these episodes, once. */
function culpritsOf(episodes) {
  const culprits = new Map();
  for (const { culprits: own, span } of episodes) {
    for (const culprit of own) {
      const { title } = data.sensors[culprit.plot];
      if (!culprits.has(title)) culprits.set(title, { ...culprit, remarks: new Set(), episodes: [] });
      culprits.get(title).remarks.add(remarkOn(culprit));
      culprits.get(title).episodes.push({ span });
    }
  }
  return [...culprits.values()];
}

async function view() {
  const episode = chosen();
  const [first, last] = pointsOf(episode);
  const cut = (values) => values.slice(first, last + 1);
  const culprits = culpritsOf(episode ? [episode] : data.episodes);
  const shown = episode ? culprits : culprits.slice(0, plotted);
  listEpisodes();
  byId("whole").hidden = !episode;
  byId("sensors-section").hidden = !culprits.length;
  byId("sensors-more").hidden = shown.length === culprits.length;
  write(byId("sensors-more"), `Show all ${count(culprits.length)} sensors`);
  write(byId("sensors-title"), `The sensors to blame${episode ? ` for the alarm at ${episode.cells.start}` : ""}`);
  await loadPlotly();

  const [x, range] = [cut(data.x), [data.x[first], data.x[last]]];
  const xaxis = { ...AXES[data.axis], range };
  const dotted = { color: colour("bad"), width: 1, dash: "dot" };
  const threshold = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: dotted };
  const shaded = spansOf(data.episodes, range).map(([x0, x1]) => area("bad", { x0, x1 }));
  const trace = line("Anomaly", x, cut(data.anomaly), "return", { width: 1.5 });
  const heights = { range: [0, 1.1 * Math.max(1.2, ...trace.y)] };
  drawStrip(byId("timeline"), [trace], xaxis, [...shaded, threshold], heights);

  const plots = shown.map(({ plot, remarks, episodes }) => {
    const { readings, expected, ...sensor } = data.sensors[plot];
    const lines = { x, readings: cut(readings), expected: cut(expected) };
    return { ...sensor, ...lines, remark: [...remarks].join(" "), spans: spansOf(episodes, range) };
  });
  drawSensors(byId("sensors"), plots, xaxis);
}

function episodeRow(episode, i) {
  const cells = Object.values(episode.cells).map((text) => element("td", {}, text));
  const row = element("tr", { tabindex: 0, "aria-current": episode === chosen() }, ...cells);
  row.addEventListener("click", () => (location.hash = `alarm=${i + 1}`));
  row.addEventListener("keydown", ({ key }) => key === "Enter" && row.click());
  return row;
}

function listEpisodes() {
  if (!data.episodes.length) return;
  const [titles, at] = [Object.keys(data.episodes[0].cells), data.episodes.indexOf(chosen())];
  const head = element("tr", {}, ...titles.map((key) => element("th", { scope: "col" }, title(key))));
  listed = Math.max(listed, at + 1);
  const rows = data.episodes.slice(0, listed).map(episodeRow);
  byId("episodes").replaceChildren(element("thead", {}, head), element("tbody", {}, ...rows));
  byId("episodes").style.setProperty("--names", titles.length - 3);
  byId("episodes-more").hidden = listed >= data.episodes.length;
  write(byId("episodes-more"), `Show all ${count(data.episodes.length)}`);
  rows[at]?.focus({ preventScroll: true });
}

write(byId("facts"), data.facts);
write(byId("conclusion"), data.conclusion);
byId("conclusion").dataset.tone = data.episodes.length ? "bad" : "good";
write(byId("spacing"), data.stride > 1 ? `Each point is the oddest of ${count(data.stride)} steps.` : "");
byId("notes").replaceChildren(...data.notes.map((note) => element("li", {}, ...withCode(note))));
byId("notes-section").hidden = !data.notes.length;
byId("episodes-section").hidden = !data.episodes.length;
byId("whole").addEventListener("click", () => {
  byId("conclusion").focus(); // Each of these three buttons goes away, and would take the focus along.
  location.hash = "all";
});
byId("episodes-more").addEventListener("click", () => {
  const first = listed;
  listed = Infinity;
  listEpisodes();
  byId("episodes").tBodies[0].rows[first].focus();
});
byId("sensors-more").addEventListener("click", async () => {
  const first = plotted;
  plotted = Infinity;
  await view();
  byId("sensors").querySelectorAll("h3")[first].focus();
});
onRecolour(view);
addEventListener("hashchange", async () => {
  await view();
  if (chosen()) byId(chosen().culprits.length ? "sensors-section" : "timeline").scrollIntoView({ block: "nearest" });
});
view();
