// The requests that models have answered, newest first.

import { get, query } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { NONE, compact, duration, moment } from "../lib/format.js";
import { links } from "../lib/route.js";
import { visible } from "../lib/text.js";
import { noRequestsYet, nothingMatches } from "../parts/absent.js";
import { badge, heading } from "../parts/blocks.js";
import { filter, pageButtons } from "../parts/filters.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";

const PAGE = 50;

/** @type {import("../parts/table.js").Column<Run>[]} */
const COLUMNS = [
  ["Time", ({ time }) => moment(time), "faint"],
  [
    "Model",
    ({ id, model }) => h("a", { class: "whole-row", href: links.request(id) }, visible(model)),
    "main",
  ],
  ["Caller", ({ caller }) => visible(caller), "wide"],
  ["Rounds", ({ rounds }) => rounds, "figure wide"],
  ["Calls", ({ calls }) => calls, "figure wide"],
  [
    "Tokens",
    ({ tokens }) => (tokens.input + tokens.output ? compact(tokens.input + tokens.output) : NONE),
    "figure wide",
  ],
  ["Took", ({ outcome, elapsed_ms }) => (outcome === "running" ? NONE : duration(elapsed_ms)), "figure"],
  ["Outcome", ({ outcome }) => badge(outcome), "figure"],
];

/** @param {Route} route */
export function requestsView(route) {
  const filters = () => Object.fromEntries(route.query);
  const runs = table(
    COLUMNS,
    ({ id }) => id,
    () => (query(filters()) ? nothingMatches() : noRequestsYet()),
  );
  const pages = h("div", "actions");
  const load = async () => {
    const reply = await get(`/admin/runs${query({ ...filters(), limit: PAGE })}`);
    runs.show(reply.runs);
    fill(pages, pageButtons(route, reply.next, refresh));
  };
  const { element, refresh } = live(
    { topics: ["runs"], signal: route.signal, gapMs: 1000 },
    load,
    h("div", "card", runs.element),
    pages,
  );
  return [
    heading(
      "Requests",
      "Open one to see its model rounds and tool calls.",
      route.query.has("model") && filter(route, "model", [], refresh),
      filter(route, "outcome", ["running", "ok", "error", "cancelled"], refresh),
    ),
    element,
  ];
}
