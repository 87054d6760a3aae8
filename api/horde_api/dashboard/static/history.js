// A question's recent frames: what the server remembers, and what has arrived since.

import { getOwn, questionPath } from "./api.js";

const KEPT = 12_000; // The plot shows a tenth at most. A chance is judged by all.
const SERIES = ["step", "time", "arrived", "prediction", "low", "high", "reward", "gamma", "followed", "novelty"];

export class History {
  constructor(name) {
    this.name = name;
    for (const key of SERIES) this[key] = [];
  }

  async extend() {
    const after = this.step.at(-1);
    const news = await getOwn(`${questionPath(this.name)}/history`, { after });
    // A return cannot be summed across frames that were missed.
    const joins = !news.step.length || news.step[0] === after + 1;
    for (const key of SERIES) this[key] = [...(joins ? this[key] : []), ...news[key]].slice(-KEPT);
    this.curve = news.curve;
  }

  last(frames) {
    return Object.fromEntries(SERIES.map((key) => [key, this[key].slice(-frames)]));
  }
}
