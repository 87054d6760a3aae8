// The verdict of a server with `--normal`, in the header, where it is always in view.

import { markTitle, nameOf } from "./address.js";
import { onRobots } from "./fleet.js";
import { byId, show } from "./shared/dom.js";
import { plural, score } from "./shared/format.js";
import { isPooled, onStatus } from "./status.js";

function inWords({ anomaly, alarm, alarms, blame, symptom, news, step }) {
  if (anomaly === undefined) return null;
  if (symptom === "silent") return "Alarm: the robot is silent";
  if (alarm) return `Alarm: ${blame} (${symptom}) · anomaly ${score(anomaly)}`;
  if (!step) return "Watching for faults";
  const before = alarms ? `${plural(alarms, "alarm")} before` : null;
  return ["No alarm", `anomaly ${score(anomaly)}`, news, before].filter(Boolean).join(" · ");
}

function ofFleet(robots) {
  const raised = robots.filter(({ alarm }) => alarm);
  if (raised.length === 1) return `Alarm: ${nameOf(raised[0].name)} (${raised[0].blame ?? "silent"})`;
  if (raised.length) return `${plural(raised.length, "robot")} in alarm`;
  return robots.some(({ anomaly }) => anomaly !== null) ? "No alarm" : null;
}

function showVerdict(words, isRaised) {
  show(byId("alarm"), words);
  byId("alarm").classList.toggle("raised", isRaised);
  // An alarm is not dimmed when its robot falls silent, but "no alarm" is then old news.
  byId("alarm").classList.toggle("live", !isRaised);
  markTitle(isRaised ? "Alarm" : null);
}

export function startVerdict() {
  onRobots((robots) => isPooled() && showVerdict(ofFleet(robots), robots.some(({ alarm }) => alarm)));
  onStatus((status) => {
    if (isPooled()) return;
    showVerdict(inWords(status), Boolean(status.alarm));
    for (const row of byId("sensors").children) {
      const names = [row.dataset.sensor, row.firstChild.textContent];
      row.classList.toggle("blamed", Boolean(status.alarm) && names.includes(status.blame));
    }
  });
}
