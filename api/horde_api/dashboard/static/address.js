// What the page shows lives in its address, so Back, a reload and a bookmark all keep it.

const KEYS = ["question", "search", "only", "sort", "page", "alarm"];

let mark = null;

/** The parts of the address, each null if it is not there. */
export function view() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.map((key) => [key, given.get(key) || null]));
}

export const selected = () => view().question;

export const onNavigate = (listener) => addEventListener("hashchange", listener);

/** Change some parts. With `replace`, Back will skip the view that is being left. */
export function go(changes, { replace = false } = {}) {
  const parts = Object.entries({ ...view(), ...changes }).filter(([, value]) => value);
  location[replace ? "replace" : "assign"](`#${new URLSearchParams(parts)}`);
}

/** Put a word before the page's title, or with null take it away. */
export function markTitle(word) {
  mark = word;
  follow();
}

function follow() {
  const { question, search, only } = view();
  const parts = [mark, question, search && `“${search}”`, only?.replace("_", " "), `Horde at ${location.host}`];
  document.title = parts.filter(Boolean).join(" · ");
  document.body.classList.toggle("chosen", question !== null);
}

onNavigate(follow);
follow();
