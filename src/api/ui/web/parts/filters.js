// Filters and pages that are kept in the address.

import { fill, h } from "../lib/dom.js";
import { setFilters } from "../lib/route.js";
import { serverList } from "../state.js";
import { button } from "./controls.js";

/** @param {Route} route @param {string} name @param {string[]} options @param {() => void} refresh */
export function filter(route, name, options, refresh) {
  const select = h("select", { name, "aria-label": `Filter by ${name}` });
  select.addEventListener("change", () => {
    setFilters(route, { [name]: select.value, before: null });
    refresh();
  });
  offer(select, route, options);
  return select;
}

/** @param {Route} route @param {() => void} refresh */
export function serverFilter(route, refresh) {
  const select = filter(route, "server", [], refresh);
  serverList.watch((list) => offer(select, route, list?.servers.map(({ name }) => name) ?? []), route.signal);
  return select;
}

/** @param {HTMLSelectElement} select @param {Route} route @param {string[]} options */
function offer(select, route, options) {
  const chosen = route.query.get(select.name) ?? "";
  const option = (/** @type {string} */ value) =>
    h("option", { value, selected: value === chosen }, value || `Any ${select.name}`);
  fill(select, [...new Set(["", ...options, chosen])].map(option));
}

/** @param {Route} route @param {string | null} next @param {() => void} refresh */
export function pageButtons(route, next, refresh) {
  const turn = (/** @type {string | null} */ before) => () => {
    setFilters(route, { before });
    refresh();
    scrollTo(0, 0);
  };
  return [
    next && button("Older", turn(next)),
    route.query.get("before") && button("Back to the newest", turn(null)),
  ];
}
