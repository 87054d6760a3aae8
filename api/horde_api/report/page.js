// Names come from recordings and specs, so they reach the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 25;
const RIVALS = [
  { key: "constant", title: "the best constant guess" },
  { key: "stays", title: "“the signal stays as it is”" },
];
const view = { period: "whole", gridRows: PAGE, listRows: PAGE };

const byId = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en");
const amount = (x) => (x === null ? "–" : String(Number(x.toPrecision(3))));
const times = (x) => (x === null ? "–" : x < 10 ? x.toFixed(2) : count(Math.round(x)));
const matches = (id, text) => text.toLowerCase().includes(byId(id).value.trim().toLowerCase());

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function score(question) {
  const [frames, error, constant, stays] = question[view.period];
  return { frames, error, constant, stays };
}

function ratio(question, rival = "constant") {
  const { error, constant, [rival]: theirs } = score(question);
  if (!constant || theirs === null) return null;
  return theirs ? error / theirs : Infinity;
}

function tally(questions, rival) {
  const known = questions.map((question) => ratio(question, rival)).filter((x) => x !== null);
  return { beat: known.filter((x) => x < 1).length, of: known.length };
}

function lowestFirst(items, value) {
  const keyed = items.map((item) => [value(item) ?? Number.MAX_VALUE, item]);
  return keyed.sort((a, b) => a[0] - b[0]).map(([, item]) => item);
}

function showTotals() {
  const card = (label, ...figure) => el("div", {}, el("dt", {}, label), el("dd", {}, ...figure));
  const unscored = data.questions.length - tally(data.questions, "constant").of;
  byId("totals").replaceChildren(
    ...RIVALS.map(({ key, title }) => {
      const { beat, of } = tally(data.questions, key);
      return card(`beat ${title}`, count(beat), el("small", {}, ` of ${count(of)}`));
    }),
    card("could not be scored", count(unscored)),
    card("diverged", count(data.questions.filter((q) => q.remark === "diverged").length)),
  );
}

function gridCell(index, rival) {
  if (index === null) return el("td", {});
  const question = data.questions[index];
  const value = ratio(question, rival);
  const { error, [rival]: theirs } = score(question);
  if (value === null) {
    return el("td", { className: "none", title: `${question.name}: ${question.remark}` }, "–");
  }
  const title = `${question.name}: error ${amount(error)} against ${amount(theirs)}`;
  const cell = el("td", { className: value < 1 ? "better" : "worse", title }, times(value));
  const strength = Math.min(1, Math.abs(Math.log(value)) / Math.log(6));
  cell.style.setProperty("--strength", `${Math.round(8 + 92 * strength)}%`);
  return cell;
}

function showGrid() {
  const { horizons, rows } = data.grid;
  byId("predictable").hidden = !rows.length;
  const asked = (cells) => cells.filter((index) => index !== null).map((i) => data.questions[i]);
  const typical = (row) => {
    const known = asked(row.cells).map((q) => ratio(q)).filter((x) => x !== null);
    const all = asked(row.cells).length; // One without a score counts as a draw.
    return known.length ? known.reduce((sum, x) => sum + x, all - known.length) / all : null;
  };
  const found = lowestFirst(rows, typical).filter((row) =>
    matches("grid-search", `${row.signal} ${row.detail}`),
  );
  const sides = (cells) => [...cells(RIVALS[0]), el("td", { className: "gap" }), ...cells(RIVALS[1])];
  const column = (rival) => (seconds, i) => {
    const { beat, of } = tally(asked(found.map((row) => row.cells[i])), rival.key);
    return el("th", { scope: "col" }, `${seconds} s`, el("small", {}, `${beat} of ${of} won`));
  };
  const against = (rival) => [el("th", { colSpan: horizons.length }, `Against ${rival.title}`)];
  const line = (row) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, row.signal, " ", el("small", {}, row.detail)),
      ...sides((rival) => row.cells.map((index) => gridCell(index, rival.key))),
    );
  byId("grid").replaceChildren(
    el(
      "thead",
      {},
      el("tr", {}, el("td", {}), ...sides(against)),
      el("tr", {}, el("td", {}), ...sides((rival) => horizons.map(column(rival)))),
    ),
    el("tbody", {}, ...found.slice(0, view.gridRows).map(line)),
  );
  offerMore("grid-more", found.length - view.gridRows);
}

function showList() {
  const found = lowestFirst(data.questions, ratio).filter((q) =>
    matches("list-search", `${q.name} ${q.asks}`),
  );
  const titles = ["Question", "Error", "Constant", "As it is", "Ratio", "Frames", ""];
  const line = (question) => {
    const { frames, error, constant, stays } = score(question);
    const figures = [...[error, constant, stays].map(amount), times(ratio(question)), count(frames)];
    return el(
      "tr",
      {},
      el("th", { scope: "row" }, question.name, " ", el("small", {}, question.asks)),
      ...[...figures, question.remark].map((text) => el("td", {}, text)),
    );
  };
  byId("list").replaceChildren(
    el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", { scope: "col" }, title)))),
    el("tbody", {}, ...found.slice(0, view.listRows).map(line)),
  );
  offerMore("list-more", found.length - view.listRows);
}

function offerMore(id, remaining) {
  byId(id).hidden = remaining <= 0;
  byId(id).textContent = `Show more (${count(remaining)} left)`;
}

function bounds(series) {
  const values = series.filter((y) => y !== null);
  return [Math.min(...values), Math.max(...values)];
}

function drawPlot(node, plot) {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
  const x = plot.prediction.map((_, i) => i * plot.spacing);
  const [low, high] = bounds([...plot.prediction, ...plot.return]);
  const margin = 0.08 * (high - low) || 1;
  // The signal is only background, and one that swings far beyond the other two would fill it.
  const fitting = (plot.signal ?? []).filter((y) => y >= low - margin && y <= high + margin);
  const traces = [["signal", 1], ["return", 2.2], ["prediction", 1.3]]
    .filter(([name]) => name !== "signal" || fitting.length > 0.8 * x.length)
    .map(([name, width]) => ({
      name, x, y: plot[name], mode: "lines", line: { color: colour(name), width },
      hovertemplate: "%{y:.4~g}",
    }));
  // Off-policy, a return may be known at single frames, through which no line can be drawn.
  const isGap = (i) => plot.return[i] === null;
  const alone = plot.return.map((y, i) => (isGap(i - 1) && isGap(i + 1) ? y : null));
  const marker = { color: colour("return"), size: 4 };
  traces.push({ x, y: alone, marker, mode: "markers", hoverinfo: "skip" });
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true };
  const layout = {
    margin: { l: 48, r: 6, t: 6, b: 24 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("quiet"), family: "inherit", size: 12 },
    hoverlabel: { bgcolor: colour("panel"), font: { color: colour("text") } },
    hovermode: "x unified",
    showlegend: false,
    xaxis: { ...axis, ticksuffix: " s", showgrid: false, range: [0, x.at(-1)] },
    yaxis: { ...axis, range: [low - margin, high + margin], fixedrange: true, nticks: 6 },
  };
  Plotly.newPlot(node, traces, layout, { displayModeBar: false, responsive: true });
}

function showPlots(id) {
  byId(id).parentElement.hidden = !data[id].length;
  const nodes = data[id].map(() => el("div", { className: "plot" }));
  const figure = (plot, i) => {
    const question = data.questions[plot.question];
    const [, error, constant] = question.whole;
    const verdict = `error ${amount(error)}, constant guess ${amount(constant)}`;
    const caption = [el("h3", {}, question.name), el("small", {}, `${question.asks} · ${verdict}`)];
    return el("figure", {}, el("figcaption", {}, ...caption), nodes[i]);
  };
  byId(id).replaceChildren(...data[id].map(figure));
  data[id].forEach((plot, i) => drawPlot(nodes[i], plot));
}

function showScores() {
  showTotals();
  showGrid();
  showList();
}

function start() {
  const seconds = data.frames / data.rate;
  const length = seconds < 600 ? `${amount(seconds)} s` : `${amount(seconds / 60)} min`;
  byId("facts").textContent =
    `${count(data.frames)} frames · ${length} at ${data.rate} Hz · ` +
    `${count(data.questions.length)} questions`;
  byId("notes").append(...data.notes.map((note) => el("li", {}, note)));
  const periods = document.querySelectorAll("[data-period]");
  for (const button of periods) {
    button.onclick = () => {
      view.period = button.dataset.period;
      periods.forEach((other) => other.setAttribute("aria-pressed", other === button));
      showScores();
    };
  }
  for (const [name, show] of [["grid", showGrid], ["list", showList]]) {
    byId(`${name}-search`).oninput = show;
    byId(`${name}-more`).onclick = () => {
      view[`${name}Rows`] *= 4;
      show();
    };
  }
  const draw = () => ["best", "worst"].forEach(showPlots);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  showScores();
  draw();
}

start();
