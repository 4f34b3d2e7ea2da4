// The address holds the state: #/page/id?name=value
import { query } from "./api.js";

export function current() {
  const [path, text] = location.hash.slice(2).split(/\?(.*)/s);
  const [page, id = ""] = path.split("/");
  return { page, id, state: Object.fromEntries(new URLSearchParams(text)) };
}

export const link = (path, state) => `#/${path}${query(state)}`;

/** Without drawing the page anew. Going back undoes it only if it is a `step`. */
export function remember(path, state, step = false) {
  if (link(path, state) !== location.hash) history[step ? "pushState" : "replaceState"](null, "", link(path, state));
}

export const listed = (text) => (text ? text.split(",") : []);
export const toggled = (items, item) =>
  items.includes(item) ? items.filter((each) => each !== item) : [...items, item];
