// The alarms that the server has kept, and the one that is chosen: its plots, and marking it.

import { addressWith, go, nameOf, onNavigate, view } from "./address.js";
import { get, getOwn, request } from "./api.js";
import { notify } from "./notice.js";
import { poll } from "./poll.js";
import { tolerate } from "./session.js";
import { drawSensors, remarkOn } from "./shared/alarm_plot.js";
import { byId, element, show, write } from "./shared/dom.js";
import { duration, plural, score } from "./shared/format.js";
import { onRecolour } from "./shared/plot.js";
import { isPooled, onPooling } from "./status.js";

const PAGE = 50;
const STATES = { open: "Open", acknowledged: "Acknowledged", normal: "Marked normal" };
const WHEN = { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit" };

const rows = new Map(); // They stay in place, so that a click or the focus is not lost to an update.
let limit = PAGE;
let drawn = null;

const isDate = (time) => time >= 1e9 && time < 1e10;

/** A robot's own clock may count from its start, and then the server's tells the time of day. */
const began = ({ start, raised }) => new Date(1000 * (isDate(start) ? start : raised)).toLocaleString([], WHEN);

const lasted = ({ start, end }) => (end === null ? "still on" : `for ${duration(Math.max(end - start, 1))}`);

function cause({ robot, culprits }) {
  const what = culprits.map(({ sensor, symptom }) => `${sensor} (${symptom})`).join(", ") || "The robot was silent";
  return isPooled() ? `${nameOf(robot)}: ${what}` : what;
}

function rowOf(alarm) {
  if (!rows.has(alarm.id)) {
    const button = element("button", {}, ...Array.from({ length: 4 }, () => element("span")));
    button.addEventListener("click", () => go({ alarm: String(alarm.id) }));
    rows.set(alarm.id, element("li", {}, button));
  }
  const button = rows.get(alarm.id).firstChild;
  [began(alarm), lasted(alarm), cause(alarm), STATES[alarm.state]].forEach((text, i) => write(button.children[i], text));
  button.setAttribute("aria-current", String(alarm.id) === view().alarm);
  button.dataset.state = alarm.state;
  return rows.get(alarm.id);
}

function list(alarms) {
  const [box, listed] = [byId("alarm-list"), alarms.slice(0, limit).map(rowOf)];
  for (const [id, row] of rows) if (!listed.includes(row)) rows.delete(id) && row.remove();
  listed.forEach((row, i) => box.children[i] === row || box.insertBefore(row, box.children[i]));
  const open = alarms.slice(0, limit).filter(({ state }) => state === "open").length;
  byId("alarms").hidden = !alarms.length;
  byId("alarms-more").hidden = alarms.length <= limit;
  show(byId("alarms-open"), open ? `${plural(open, "open alarm")}${alarms.length > limit ? " among these" : ""}` : null);
}

/** By the frames' times, in this browser's zone; or by step, if those stand still or go back. */
function axisOf({ times, steps, start, end, start_step, end_step }) {
  if (!times.every((time, i) => !i || time >= times[i - 1]) || new Set(times).size < times.length / 2) {
    return [steps, [start_step, end_step ?? steps.at(-1)], { tickformat: ",d", tickprefix: "step " }];
  }
  const span = [start, end ?? times.at(-1)];
  if (!isDate(start)) return [times, span, { tickformat: ",.9~g", ticksuffix: " s" }];
  const local = (time) => new Date(1000 * (time - 60 * new Date(1000 * time).getTimezoneOffset())).toISOString();
  return [times.map(local), span.map(local), { type: "date" }];
}

function describe(alarm) {
  write(byId("alarm-name"), `Alarm ${alarm.id}`);
  show(byId("alarm-robot"), isPooled() ? `Open ${nameOf(alarm.robot)}` : null);
  byId("alarm-robot").href = addressWith({ robot: alarm.robot ?? "" });
  const steps = `from step ${alarm.start_step}${alarm.end_step === null ? "" : ` to ${alarm.end_step}`}`;
  const silence = alarm.plots.length ? "" : " No frames came.";
  write(byId("alarm-facts"), `${began(alarm)}, ${lasted(alarm)}, ${steps}. Peak anomaly ${score(alarm.peak)}.${silence}`);
  for (const button of byId("alarm-marks").querySelectorAll("[value]")) button.hidden = button.value === alarm.state;
  byId("alarm-legend").hidden = !alarm.plots.length;
  const version = JSON.stringify([alarm.id, alarm.raised, alarm.end, alarm.steps.at(-1)]);
  if (version === drawn) return;
  drawn = version;
  const [x, span, xaxis] = alarm.plots.length ? axisOf(alarm) : [];
  const plots = alarm.plots.map((plot, i) => ({ ...plot, x, spans: [span], remark: remarkOn(alarm.culprits[i]) }));
  drawSensors(byId("alarm-plots"), plots, xaxis);
}

async function load() {
  const id = Number(view().alarm);
  const alarms = await getOwn("v1/alarms", { limit: limit + 1 });
  const isChosen = alarms.some((alarm) => alarm.id === id);
  if (!isChosen && id && alarms.length > limit) {
    limit *= 4; // A bookmark may name an old one.
    return load();
  }
  list(alarms);
  byId("alarm-chosen").hidden = !isChosen;
  if (isChosen) describe(await get(`v1/alarms/${id}`));
}

export function startAlarms() {
  const refresh = poll(load, 2000);
  onNavigate(refresh);
  onPooling(refresh);
  onRecolour(() => {
    drawn = null;
    refresh();
  });
  byId("alarm-close").addEventListener("click", () => {
    rows.get(Number(view().alarm))?.firstChild.focus();
    go({ alarm: null });
  });
  byId("alarms-more").addEventListener("click", async () => {
    const listed = limit;
    limit *= 4;
    await refresh();
    byId("alarm-list").children[listed]?.firstChild.focus();
  });
  for (const button of byId("alarm-marks").querySelectorAll("[value]")) {
    button.addEventListener("click", async () => {
      const id = view().alarm;
      await request("PATCH", `v1/alarms/${id}`, { body: { state: button.value } }).catch((error) => {
        tolerate(error);
        notify(`Could not mark alarm ${id}: ${error.message}`);
      });
      await refresh();
      if (button.hidden) byId("alarm-close").focus();
    });
  }
}
