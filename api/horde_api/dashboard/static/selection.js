// The chosen question lives in the address, so that a view can be bookmarked and shared.

export const selected = () => new URLSearchParams(location.hash.slice(1)).get("question");

export const onSelect = (listener) => addEventListener("hashchange", listener);

export function select(name) {
  location.replace(`#${name ? new URLSearchParams({ question: name }) : ""}`);
}
