// The audit log: every tool call, from whatever source.

import { getText, query } from "../lib/api.js";
import { fill, h, sync } from "../lib/dom.js";
import { duration, moment } from "../lib/format.js";
import { keepingArguments } from "../lib/json.js";
import { links } from "../lib/route.js";
import { visible } from "../lib/text.js";
import { nothingMatches } from "../parts/absent.js";
import { badge, disclosure, empty, facts, heading, toolName } from "../parts/blocks.js";
import { keptArguments } from "../parts/exchange.js";
import { filter, pageButtons, serverFilter } from "../parts/filters.js";
import { live } from "../parts/live.js";

const PAGE = 50;
const ABOUT = "Every tool call, whoever made it and whether or not it ran.";
const STATUSES = [
  "ok",
  "error",
  "unknown",
  "cancelled",
  "denied",
  "invalid",
  "unanswered",
  "asked",
  "abandoned",
];

/** @param {Route} route */
export function callsView(route) {
  const [rows, instead, pages] = [h("div"), h("div"), h("div", "actions")];
  const about = h("span", null, ABOUT);
  let shown = "";
  const load = async () => {
    const filters = Object.fromEntries(route.query);
    const wanted = `/admin/calls${query({ ...filters, limit: PAGE })}`;
    // New calls would push the one that is being read off the page.
    const isPaused = wanted === shown && rows.querySelector("[open]");
    fill(about, isPaused ? "New calls are held back while one is open." : ABOUT);
    if (isPaused) return;
    /** @type {{calls: Call[], next: string | null}} */
    const { calls, next } = keepingArguments(await getText(wanted), "calls");
    shown = wanted;
    sync(rows, calls, ({ id }) => id, callRow);
    fill(instead, calls.length === 0 && (query(filters) ? nothingMatches() : noCallsYet()));
    fill(pages, pageButtons(route, next, refresh));
  };
  const content = [h("div", "card", rows, instead), pages];
  const { element, refresh } = live({ topics: ["calls"], signal: route.signal, gapMs: 1000 }, load, content);
  rows.addEventListener("toggle", refresh, { capture: true });
  const filters = [serverFilter(route, refresh), filter(route, "status", STATUSES, refresh)];
  return [heading("Calls", about, filters), element];
}

function noCallsYet() {
  return empty("list", "No calls yet", "Try a tool under Tools, or ask for something in the chat.");
}

/** @param {Call} call */
function callRow(call) {
  const { time, run, caller, server, tool, status, elapsed_ms } = call;
  // Arguments that were too long to keep come as a string, which holds their start.
  const text = /^["n]/.test(call.arguments) ? JSON.parse(call.arguments) : call.arguments;
  const isUnanswered = status === "unknown";
  const summary = [
    h("time", "faint", moment(time)),
    h("span", "name clip", toolName(server, tool)),
    h("span", "note clip mono", visible(text?.slice(0, 160) ?? "")),
    h("span", "figure", duration(isUnanswered && !elapsed_ms ? null : elapsed_ms)),
    badge(status),
  ];
  return disclosure("step call-row", summary, () => [
    facts({
      Outcome: isUnanswered && "It was sent, and no answer has come. It may still be running.",
      Caller: visible(caller),
      Tool: h("a", { href: links.tool(server, tool) }, visible(tool)),
      Request: run && h("a", { href: links.request(run) }, "Open its timeline"),
    }),
    keptArguments(text),
  ]);
}
