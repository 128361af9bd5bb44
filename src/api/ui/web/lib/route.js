// The address after `#`: a view, perhaps an id, and the view's filters.

import { path, query } from "./api.js";

export function currentRoute() {
  const [place = "", filters] = location.hash.split("?");
  const [, view = "", id = ""] = place.split("/");
  return { view, id: new URLSearchParams(`id=${id}`).get("id") ?? "", query: new URLSearchParams(filters) };
}

/** Changes filters in place, so that a reload or a link keeps them. @param {Route} route @param {Record<string, string | null>} changes */
export function setFilters(route, changes) {
  Object.entries(changes).forEach(([name, value]) => route.query.set(name, value ?? ""));
  history.replaceState(
    null,
    "",
    (location.hash.split("?")[0] || "#/") + query(Object.fromEntries(route.query)),
  );
}

export const links = {
  server: (/** @type {string} */ name) => path`#/servers/${name}`,
  request: (/** @type {string} */ id) => path`#/requests/${id}`,
  tool: (/** @type {string} */ server, /** @type {string} */ tool) => `#/tools${query({ server, tool })}`,
};
