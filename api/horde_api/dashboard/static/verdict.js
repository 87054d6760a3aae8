// The verdict of a server with `--normal`, in the header, where it is always in view.

import { markTitle } from "./address.js";
import { byId, show } from "./shared/dom.js";
import { plural, score } from "./shared/format.js";
import { onStatus } from "./status.js";

function inWords({ anomaly, alarm, alarms, blame, symptom, news, step }) {
  if (anomaly === undefined) return null;
  if (symptom === "silent") return "Alarm: the robot is silent";
  if (alarm) return `Alarm: ${blame} (${symptom}) · anomaly ${score(anomaly)}`;
  if (!step) return "Watching for faults";
  const before = alarms ? `${plural(alarms, "alarm")} before` : null;
  return ["No alarm", `anomaly ${score(anomaly)}`, news, before].filter(Boolean).join(" · ");
}

export function startVerdict() {
  onStatus((status) => {
    show(byId("alarm"), inWords(status));
    byId("alarm").classList.toggle("raised", Boolean(status.alarm));
    // An alarm is not dimmed when its robot falls silent, but "no alarm" is then old news.
    byId("alarm").classList.toggle("live", !status.alarm);
    markTitle(status.alarm ? "Alarm" : null);
    for (const row of byId("sensors").children) {
      const names = [row.dataset.sensor, row.firstChild.textContent];
      row.classList.toggle("blamed", Boolean(status.alarm) && names.includes(status.blame));
    }
  });
}
