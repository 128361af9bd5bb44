// The catalog: a list that the daemon searches, beside the tool that is chosen.

import { get, query } from "../lib/api.js";
import { fill, h, sync } from "../lib/dom.js";
import { setFilters } from "../lib/route.js";
import { visible } from "../lib/text.js";
import { nothingMatches } from "../parts/absent.js";
import { badge, empty, heading, toolName } from "../parts/blocks.js";
import { button, searchBox } from "../parts/controls.js";
import { serverFilter } from "../parts/filters.js";
import { live } from "../parts/live.js";
import { toolDetail } from "./tool.js";

const PAGE = 60;
const TYPING_MS = 120;

/** @param {{server: string, tool: string}} tool */
const keyOf = ({ server, tool }) => JSON.stringify([server, tool]);

/** @param {Route} route */
export function toolsView(route) {
  const [rows, end, detail] = [h("div"), h("div", "list-end"), h("div")];
  const prompt = h(
    "div",
    "card unchosen",
    empty("tool", "Choose a tool", "See what it takes and what the rules say, and try it."),
  );
  const list = h("div", { class: "card tool-list", role: "group", "aria-label": "Tools" }, rows, end);
  const panes = h("div", "panes", list, detail, prompt);
  let [limit, typing] = [PAGE, 0];

  // `of` is the chosen tool's server, where that is not the one that the list is filtered by.
  const chosen = () => ({
    server: route.query.get("of") || route.query.get("server") || "",
    tool: route.query.get("tool") ?? "",
  });
  const present = (/** @type {Tool | undefined} */ tool) => {
    sync(detail, tool ? [tool] : [], keyOf, (it) => toolDetail(it, close));
    panes.classList.toggle("chosen", Boolean(tool));
    rows
      .querySelectorAll("button")
      .forEach((row) => (row.ariaCurrent = tool && row.value === keyOf(tool) ? "true" : null));
  };
  const choose = (/** @type {Tool} */ tool) => {
    setFilters(route, { of: tool.server, tool: tool.tool });
    present(tool);
    detail.querySelector("h2")?.focus();
  };
  const close = () => {
    const row = rows.querySelector("[aria-current]");
    setFilters(route, { of: null, tool: null });
    present(undefined);
    if (row instanceof HTMLElement) row.focus();
  };
  const more = () => {
    limit *= 2;
    refresh();
  };

  const load = async () => {
    const filters = { server: route.query.get("server"), q: route.query.get("q")?.trim() };
    const tools = await fetchTools({ ...filters, limit: limit + 1 });
    const none = () =>
      empty(
        "tool",
        "No tools yet",
        "Take over your other clients' servers with `toolmux import`, or run `toolmux add`.",
      );
    sync(rows, tools.slice(0, limit), keyOf, (tool) => toolRow(tool, choose));
    fill(
      end,
      tools.length > limit && button("Show more", more),
      tools.length === 0 && (query(filters) ? nothingMatches() : none()),
    );
    const wanted = chosen();
    const tool = wanted.tool ? await find(wanted, tools) : undefined;
    if (keyOf(wanted) === keyOf(chosen())) present(tool);
  };
  const { element, refresh } = live(
    { topics: ["tools", "grants"], signal: route.signal, gapMs: 1000 },
    load,
    panes,
  );

  const narrow = () => {
    limit = PAGE;
    list.scrollTop = 0;
    close();
    refresh();
  };
  const search = (/** @type {string} */ q) => {
    setFilters(route, { q });
    clearTimeout(typing);
    typing = setTimeout(narrow, TYPING_MS);
  };
  const filters = [
    searchBox("Search tools", route.query.get("q") ?? "", search),
    serverFilter(route, narrow),
  ];
  rows.addEventListener("keydown", step);
  return [heading("Tools", "What your servers offer, and what the rules say.", filters), element];
}

/** @param {Parameters<typeof query>[0]} filters @returns {Promise<Tool[]>} */
async function fetchTools(filters) {
  return (await get(`/admin/tools${query(filters)}`)).tools;
}

/** A link can name a tool that is far down the list. @param {{server: string, tool: string}} wanted @param {Tool[]} listed */
async function find(wanted, listed) {
  const among = (/** @type {Tool[]} */ tools) => tools.find((tool) => keyOf(tool) === keyOf(wanted));
  const { server, tool } = wanted;
  return (
    among(listed) ??
    among(await fetchTools({ server, q: tool, limit: PAGE })) ??
    among(await fetchTools({ server }))
  );
}

/** @param {Tool} tool @param {(tool: Tool) => void} choose */
function toolRow(tool, choose) {
  return h(
    "button",
    { type: "button", class: "tool-row", value: keyOf(tool), onclick: () => choose(tool) },
    h("span", "name clip", toolName(tool.server, tool.tool)),
    badge(tool.decision),
    h("span", "note clip", visible(tool.description?.slice(0, 160) ?? "No description")),
  );
}

/** @param {KeyboardEvent} event */
function step(event) {
  const row = document.activeElement;
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}
