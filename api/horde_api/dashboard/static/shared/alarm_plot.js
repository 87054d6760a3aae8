// A blamed sensor's readings beside what was expected of them, for the dashboard and the report.

import { colour, element } from "./dom.js";
import { axis, draw, line, lonePoints } from "./plot.js";

const DIGITS = ",.9~g"; // Enough to tell 101,325 from 101,330.

/** A rectangle behind the lines, across the plot in whichever direction has no `bounds`. */
export function area(tint, bounds) {
  const across = "x0" in bounds ? { yref: "paper", y0: 0, y1: 1 } : { xref: "paper", x0: 0, x1: 1 };
  const look = { fillcolor: colour(tint), line: { color: colour(tint), width: 1 }, opacity: 0.18 };
  return { type: "rect", layer: "below", ...look, ...across, ...bounds };
}

/** Draw one of a stack of plots. They have margins of one width, so that their times line up. */
export function drawStrip(node, traces, xaxis, shapes, yaxis = {}) {
  const heights = axis({ automargin: false, tickformat: DIGITS, ...yaxis });
  const margin = { l: 78, r: 14, t: 6, b: 26 };
  return draw(node, traces, { xaxis: axis(xaxis), yaxis: heights, shapes, margin });
}

/** Fill a box with a heading, a remark and a plot for each of `plots`. `spans` are shaded. */
export function drawSensors(box, plots, xaxis) {
  for (const old of box.querySelectorAll(".strip")) Plotly.purge(old);
  box.replaceChildren();
  for (const { title, remark, range, x, readings, expected, spans } of plots) {
    const node = element("div", { class: "strip", role: "img", "aria-label": `Plot of ${title}` });
    box.append(element("h3", { tabindex: -1 }, title), element("p", { class: "quiet" }, remark), node);
    const hover = { yhoverformat: DIGITS };
    const traces = [
      line("Expected", x, expected, "return", { width: 1.5 }, hover),
      line("Reading", x, readings, "prediction", { width: 1.2 }, { ...hover, ...lonePoints(readings, "prediction") }),
    ];
    const shaded = spans.map(([x0, x1]) => area("bad", { x0, x1 }));
    drawStrip(node, traces, xaxis, [...shaded, area("good", { y0: range[0], y1: range[1] })]);
  }
}

/** What is wrong with a sensor, as a sentence. */
export function remarkOn({ symptom, detail }) {
  return `${symptom[0].toUpperCase()}${symptom.slice(1)}${detail ? `: it ${detail}` : ""}.`;
}
