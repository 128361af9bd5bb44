// Line drawings on a grid of 20.

import { svg } from "../lib/dom.js";

const PATHS = {
  alert: "M10 3 2.5 16.5h15zM10 8.5v3.5M10 14.3v.1",
  book: "M10 5.5C8.5 4 6 3.7 3 4v11.5c3-.3 5.5 0 7 1.5 1.5-1.5 4-1.8 7-1.5V4c-3-.3-5.5 0-7 1.5zm0 0V17",
  chart: "M3 3v14h14M7 13.5v-3M11 13.5v-8M15 13.5v-5",
  chat: "M5 3.5h10a2 2 0 0 1 2 2V12a2 2 0 0 1-2 2H9.5L6 17v-3H5a2 2 0 0 1-2-2V5.5a2 2 0 0 1 2-2z",
  clock: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zm0 3.5V10l2.5 1.5",
  copy: "M8.5 7h7A1.5 1.5 0 0 1 17 8.5v7a1.5 1.5 0 0 1-1.5 1.5h-7A1.5 1.5 0 0 1 7 15.5v-7A1.5 1.5 0 0 1 8.5 7zM3 12.5v-8A1.5 1.5 0 0 1 4.5 3h8",
  exit: "M8 3.5H4v13h4M8.5 10H17m-3-3 3 3-3 3",
  half: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zm0 0v14m0-10h6.3M10 10h7m-7 3h6.3",
  list: "M7 5h10M7 10h10M7 15h10M3.2 5h.3M3.2 10h.3M3.2 15h.3",
  menu: "M3 5h14M3 10h14M3 15h14",
  moon: "M16.5 12A7 7 0 1 1 8 3.3a6.5 6.5 0 0 0 8.5 8.7z",
  refresh: "M16.5 10a6.5 6.5 0 1 1-2-4.7L16.5 7m0-4v4h-4",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
  server: "M3 3.5h14V9H3zM3 11h14v5.5H3zM6 6.2h.2M6 13.8h.2",
  shield: "M10 2.5 3.8 5v4.5c0 3.8 2.4 6.5 6.2 8 3.8-1.5 6.2-4.2 6.2-8V5zM7.3 9.8l2 2 3.5-3.8",
  spark:
    "M10 2.5c.8 4.7 2.8 6.7 7.5 7.5-4.7.8-6.7 2.8-7.5 7.5-.8-4.7-2.8-6.7-7.5-7.5 4.7-.8 6.7-2.8 7.5-7.5z",
  sun: "M10 7a3 3 0 1 0 0 6 3 3 0 0 0 0-6zm0-4.5V4m0 12v1.5M2.5 10H4m12 0h1.5M4.7 4.7l1 1m8.6 8.6 1 1m0-10.6-1 1m-8.6 8.6-1 1",
  timeline: "M3 5h7M7 10h7M11 15h6",
  tool: "M10 2.5 3.5 6v8l6.5 3.5 6.5-3.5V6zM3.5 6 10 9.7 16.5 6M10 9.7v7.8",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
