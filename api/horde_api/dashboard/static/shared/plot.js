// Plotly, as all the pages use it. It reads markup in labels, so never pass it a user's text.

import { colour } from "./dom.js";

const CONFIG = { displayModeBar: false, responsive: true };

const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

/** Call `redraw` when the colours change between light and dark: a plot keeps those it was drawn in. */
export function onRecolour(redraw) {
  matchMedia("print, (prefers-color-scheme: light)").addEventListener("change", () => redraw());
}

export function axis(extra = {}) {
  const lines = { gridcolor: colour("raised"), zerolinecolor: colour("line") };
  return { ...lines, fixedrange: true, automargin: true, ticklabelstandoff: 4, ...extra };
}

/** `tint` names one of base.css's colours. */
export function line(name, x, y, tint, style = {}, extra = {}) {
  const stroke = { color: colour(tint), width: 2, ...style };
  return { name, x, y, mode: "lines", line: stroke, yhoverformat: ".4~g", ...extra };
}

/** A value between two gaps is no part of any line, so it gets a dot. */
export function lonePoints(y, tint) {
  const size = y.map((_, i) => (y[i - 1] == null && y[i + 1] == null ? 4 : 0));
  return { mode: "lines+markers", marker: { size, color: colour(tint), line: { width: 0 } } };
}

/** Draw or redraw a plot. Given a reason `whyEmpty`, the node shows that in its place. */
export function draw(node, traces, axes, whyEmpty) {
  if (whyEmpty) {
    node.dataset.empty = whyEmpty;
    return Plotly.purge(node);
  }
  delete node.dataset.empty;
  const layout = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("quiet"), size: 0.9 * rem(), family: getComputedStyle(node).fontFamily },
    margin: { l: 3.2 * rem(), r: 0.8 * rem(), t: 0.5 * rem(), b: 1.8 * rem() },
    showlegend: false, // The page's own wraps better on a phone.
    dragmode: false, // Or a swipe that starts on the plot would not scroll.
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("raised"), bordercolor: colour("line") },
    ...axes,
  };
  return Plotly.react(node, traces, layout, CONFIG);
}

/** Shading behind the lines, as high as each share. It needs an axis `y3` that is `shadeAxis`. */
export function shade(name, x, shares, look) {
  const steps = { yaxis: "y3", mode: "lines", line: { width: 0, shape: "vh" }, fill: "tozeroy" };
  return { name, x, y: shares.map((share) => share ?? 0), hoverinfo: "skip", ...steps, ...look };
}

export const shadeAxis = () => ({ overlaying: "y", range: [0, 1], visible: false, fixedrange: true });

/** The shading of the frames that were new to the robot, as a list of one trace or none. */
export function novelShade(x, novelty) {
  const isNew = novelty.map((value) => Number(value > 1));
  const fillpattern = { shape: "/", size: 7, solidity: 0.25, fgcolor: colour("bad"), fgopacity: 0.45, bgcolor: "rgba(0,0,0,0)" };
  return isNew.includes(1) ? [shade("New to the robot", x, isNew, { fillpattern })] : [];
}

/** The band between two lines, as a closed shape for each stretch in which both are known. */
export function band(name, x, low, high, tint) {
  const points = [];
  let stretch = [];
  for (let i = 0; i <= x.length; i++) {
    if (low[i] != null && high[i] != null) stretch.push(i);
    else if (stretch.length) {
      const back = stretch.toReversed().map((k) => [x[k], low[k]]);
      points.push(...stretch.map((k) => [x[k], high[k]]), ...back, [null, null]);
      stretch = [];
    }
  }
  const shape = { fill: "toself", fillcolor: `${colour(tint)}33`, hoverinfo: "skip" };
  return line(name, points.map(([at]) => at), points.map(([, y]) => y), tint, { width: 0 }, shape);
}
