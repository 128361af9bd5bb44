// A table whose rows change in place.

import { fill, h, sync } from "../lib/dom.js";

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, look?: string]} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => string} keyOf
 * @param {() => Child} whenEmpty
 */
export function table(columns, keyOf, whenEmpty) {
  const [body, instead] = [h("tbody"), h("div")];
  const titles = columns.map(([title, , look]) => h("th", { scope: "col", class: look }, title));
  const grid = h("table", null, h("thead", null, h("tr", null, titles)), body);
  const draw = (/** @type {Row} */ row) =>
    h(
      "tr",
      null,
      columns.map(([, cell, look]) => h("td", look, cell(row))),
    );
  return {
    element: h("div", "table", grid, instead),
    /** @param {Row[]} rows */
    show(rows) {
      sync(body, rows, keyOf, draw);
      grid.hidden = rows.length === 0;
      fill(instead, grid.hidden && whenEmpty());
    },
  };
}
