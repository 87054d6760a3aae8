// What the tables of questions and of robots share. `parts` names their parts of the address.

import { go, view } from "./address.js";
import { byId, element } from "./shared/dom.js";
import { count } from "./shared/format.js";

export const PAGE = 25;
export const CAN_HOVER = matchMedia("(hover: hover)");

export const askedPage = (parts) => Math.max(parseInt(view()[parts.page]) || 1, 1);

/** The page that is asked for, or the last if there are not so many. */
export const pageWithin = (parts, total) => Math.max(Math.min(askedPage(parts), Math.ceil(total / PAGE)), 1);

export const rangeOf = (page, rows, total) => `${count((page - 1) * PAGE + 1)}–${count((page - 1) * PAGE + rows)} of ${count(total)}`;

/** A column's heading goes through `orders`, and then back to the table's usual order. */
export function heading(parts, key, title, orders) {
  const button = element("button", {}, title);
  const next = () => orders[orders.indexOf(view()[parts.sort]) + 1];
  button.addEventListener("click", () => go({ [parts.sort]: next(), [parts.page]: null }));
  return element("th", { scope: "col", "data-column": key }, button);
}

export function markSort(parts, headings) {
  const sort = view()[parts.sort];
  for (const cell of headings.cells) {
    const key = cell.dataset.column;
    cell.ariaSort = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
  }
}

/** Make two buttons turn the pages. Returns the function that tells them where the table stands. */
export function pager(parts, previous, next) {
  for (const [id, by] of [[previous, -1], [next, 1]]) {
    byId(id).addEventListener("click", () => {
      const page = askedPage(parts) + by;
      // Not `disabled`, which would drop the keyboard's focus at the last page.
      if (byId(id).ariaDisabled !== "true") go({ [parts.page]: page > 1 && page });
    });
  }
  return (page, total) => {
    if (page !== askedPage(parts)) go({ [parts.page]: page > 1 && page }, { replace: true });
    byId(previous).ariaDisabled = String(page === 1);
    byId(next).ariaDisabled = String(page * PAGE >= total);
  };
}

/** Give a table these rows. If it has them already, a click or a selection is left undisturbed. */
export function placeRows(body, wanted) {
  if (wanted.length === body.rows.length && wanted.every((row, i) => row === body.rows[i])) return;
  const focused = document.activeElement;
  body.replaceChildren(...wanted);
  focused.focus({ preventScroll: true });
}

/** Let ↓ and ↑ move among a table's rows, and up into its search box. */
export function arrowKeys(body, search) {
  body.addEventListener("keydown", (event) => {
    const row = event.target.closest("tr");
    const [above, below] = [row.previousSibling, row.nextSibling].map((each) => each?.querySelector("a, button"));
    const next = { ArrowDown: below, ArrowUp: above ?? search }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}
