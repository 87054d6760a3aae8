// What the page shows lives in its address, so Back, a reload and a bookmark all keep it.

const KEYS = [
  ...["robot", "question", "search", "only", "sort", "page", "alarm"],
  ...["robots", "robots_search", "robots_sort", "robots_page"],
];

let mark = null;

/** The parts of the address, each null if it is not there. The robot that has no name goes by "". */
export function view() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { ...Object.fromEntries(KEYS.map((key) => [key, given.get(key) || null])), robot: given.get("robot") };
}

export const selected = () => view().question;

export const onNavigate = (listener) => addEventListener("hashchange", listener);

export const nameOf = (robot) => robot || "(no name)";

/** Call `listener` when another robot is chosen, or none. */
export function onRobotChange(listener) {
  let last = view().robot;
  onNavigate(() => last !== (last = view().robot) && listener());
}

export function addressWith(changes) {
  const parts = Object.entries({ ...view(), ...changes }).filter(([key, value]) => value || (key === "robot" && value === ""));
  return `#${new URLSearchParams(parts)}`;
}

/** Change some parts. With `replace`, Back will skip the view that is being left. */
export function go(changes, { replace = false } = {}) {
  location[replace ? "replace" : "assign"](addressWith(changes));
}

/** Put a word before the page's title, or with null take it away. */
export function markTitle(word) {
  mark = word;
  follow();
}

function follow() {
  const { robot, question, search, only } = view();
  const parts = [mark, robot, question, search && `“${search}”`, only?.replace("_", " "), `Horde at ${location.host}`];
  document.title = parts.filter(Boolean).join(" · ");
  document.body.classList.toggle("chosen", question !== null);
}

onNavigate(follow);
follow();
