// The names of a list as they were ordered once. Pages cut from it neither repeat nor skip a row.

import { get } from "./api.js";

const CHUNK = 2000;

export class Order {
  #query;
  #fetched = 0;
  names = [];
  total = Infinity;

  constructor({ robot, search, only, sort }) {
    this.#query = { [/[*?]/.test(search) ? "match" : "search"]: search?.trim(), robot, only, sort };
  }

  /** Fetch until there are so many names, or all. */
  async reach(length) {
    while (this.names.length < length && this.#fetched < this.total) {
      const query = { ...this.#query, offset: this.#fetched, limit: CHUNK };
      const { total, names } = await get("v1/names", query);
      this.names = [...new Set([...this.names, ...names])];
      this.#fetched += CHUNK;
      this.total = this.#fetched < total ? total : this.names.length;
    }
  }

  /** Put the `names` from `start` on in the order of their `questions`, which came a moment later. */
  settle(start, names, questions) {
    const settled = [...new Set([...questions.map(({ name }) => name), ...names])];
    this.names.splice(start, names.length, ...settled);
    return settled;
  }

  asksTheSameAs(other) {
    return JSON.stringify(this.#query) === JSON.stringify(other.#query);
  }

  beginsAs(other) {
    return this.total === other.total && other.names.every((name, i) => name === this.names[i]);
  }
}
