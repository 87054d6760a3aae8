import { byId, gauge } from "./dom.js";
import { percent } from "./format.js";

const MEANINGS = {
  hold: "The signal stays as it is",
  short_average: "Its moving average over 1.5 horizons",
  long_average: "Its moving average over 8 horizons",
  mean: "The one constant that fits",
  own_history: "Least squares on the signal's own past",
  network: "Least squares on features that a network learned from the memory",
  linear: "Least squares on the inputs, their trends and their last cycle",
  td: "TD(λ) on the question's features",
  gq: "GQ(λ) on the question's features",
};

/** Show each learner's share of an `auto` answer in #members, or hide #members-box. */
export function showMembers(members) {
  const rows = Object.entries(members ?? {}).map(([name, share]) => {
    const { node, set } = gauge(name.replaceAll("_", " "), MEANINGS[name]);
    set(percent(share), share);
    return node;
  });
  byId("members").replaceChildren(...rows);
  byId("members-box").hidden = rows.length < 2;
}
