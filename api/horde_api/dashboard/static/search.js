// The search box and the menu that narrow the table.

import { go, onNavigate, view } from "./address.js";
import { byId } from "./shared/dom.js";
import { isPooled, onPooling } from "./status.js";
import { firstName, refreshTable } from "./table.js";

const TYPING_MS = 200;

let typing = null;

function search() {
  clearTimeout(typing);
  typing = null;
  const text = byId("search").value.trim() || null;
  // One search is one step of Back, however many keys it took.
  if (text !== view().search) go({ search: text, page: null }, { replace: view().search !== null });
}

async function leaveSearch(event) {
  if (!["ArrowDown", "Enter"].includes(event.key) || event.isComposing) return;
  event.preventDefault();
  search();
  await refreshTable();
  firstName()?.focus();
  if (event.key === "Enter") firstName()?.click();
}

function focusSearch(event) {
  if (event.key !== "/" || event.target.closest("input, dialog")) return;
  event.preventDefault();
  byId(isPooled() ? "robots-search" : "search").select();
}

function follow() {
  const { search: text, only } = view();
  if (typing === null && byId("search").value.trim() !== (text ?? "")) byId("search").value = text ?? "";
  byId("only").value = only ?? "";
}

export function startSearch() {
  onPooling(() => (byId("search").placeholder = isPooled() ? "Search names" : "Search names ( / )"));
  byId("search").addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  });
  byId("search").addEventListener("keydown", leaveSearch);
  byId("only").addEventListener("change", () => go({ only: byId("only").value, page: null }));
  addEventListener("keydown", focusSearch);
  onNavigate(follow);
  follow();
}
