// Figures and charts for a span of time, and what is wrong with the configuration.

import { get, post, query } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { compact, count, duration, number, percent } from "../lib/format.js";
import { links, setFilters } from "../lib/route.js";
import { visible } from "../lib/text.js";
import { noRequestsYet } from "../parts/absent.js";
import { card, facts, heading, notice, toolName } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { button, segments } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { toast } from "../parts/toast.js";
import { serverList } from "../state.js";

const WINDOWS = ["15m", "1h", "6h", "24h", "7d", "30d"];
const MOST_LISTED = 8;

/** @type {import("../parts/chart.js").Chart[]} */
const CHARTS = [
  {
    title: "Tool calls",
    kind: "bars",
    format: compact,
    series: [
      { name: "Without error", colour: "first", of: (it) => it.calls - it.call_errors },
      { name: "Errors", colour: "bad", of: (it) => it.call_errors },
    ],
  },
  {
    title: "Tool latency",
    kind: "lines",
    format: duration,
    series: [
      { name: "Median", colour: "first", of: (it) => it.call_p50_ms },
      { name: "95th percentile", colour: "second", of: (it) => it.call_p95_ms },
    ],
  },
  {
    title: "Requests",
    kind: "bars",
    format: compact,
    series: [
      { name: "Without error", colour: "first", of: (it) => it.runs - it.run_errors },
      { name: "Errors", colour: "bad", of: (it) => it.run_errors },
    ],
  },
  {
    title: "Tokens",
    kind: "bars",
    format: compact,
    series: [
      { name: "Cached input", colour: "third", of: ({ tokens }) => tokens.cached },
      { name: "Other input", colour: "first", of: ({ tokens }) => tokens.input - tokens.cached },
      { name: "Output", colour: "second", of: ({ tokens }) => tokens.output },
    ],
  },
];

/** @type {import("../parts/table.js").Column<Usage>[]} */
const USAGE = [
  ["Errors", ({ errors }) => h("span", errors ? "bad toned" : "faint", number(errors)), "figure"],
  ["Median", ({ p50_ms }) => duration(p50_ms), "figure"],
  ["95th", ({ p95_ms }) => duration(p95_ms), "figure wide"],
];

/** @param {Route} route */
export function overview(route) {
  const span = () => route.query.get("window") || "1h";
  const [problems, tiles, welcome] = [h("div", "stack"), h("div"), h("div", "card", noRequestsYet())];
  const [charts, tools, models] = [CHARTS.map(chart), toolTable(), modelTable()];
  const details = h(
    "div",
    "pairs",
    charts.map(({ element }) => element),
    card("Most used tools", null, tools.element),
    card("Models", null, models.element),
  );
  const load = async () => {
    /** @type {Stats} */
    const stats = await get(`/admin/stats${query({ window: span() })}`);
    const isQuiet = stats.totals.runs + stats.totals.calls === 0;
    welcome.hidden = !isQuiet || (await get("/admin/runs?limit=1")).runs.length > 0;
    details.hidden = !welcome.hidden;
    fill(tiles, totals(stats.totals));
    charts.forEach(({ show }) => show(stats.buckets));
    tools.show(stats.tools.slice(0, MOST_LISTED));
    models.show(stats.models.slice(0, MOST_LISTED));
  };
  const following = { signal: route.signal, gapMs: 5000, pollMs: () => 60_000 };
  const { element, refresh } = live(
    { topics: ["runs", "calls"], ...following },
    load,
    tiles,
    welcome,
    details,
  );
  const choose = (/** @type {string} */ window) => {
    setFilters(route, { window });
    refresh();
  };
  const summary = h("span", null, "Servers and tools");
  serverList.watch((list) => {
    if (!list) return;
    fill(summary, health(list.servers));
    fill(
      problems,
      list.errors.map((it) => notice("bad", it)),
      list.warnings.map((it) => notice("warn", it)),
    );
  }, route.signal);
  const actions = [
    segments("Time span", WINDOWS, span(), choose),
    button([icon("refresh"), "Reload config"], reload),
  ];
  return [heading("Overview", summary, actions), problems, element];
}

/** @param {Server[]} servers */
function health(servers) {
  const enabled = servers.filter(({ state }) => state !== "disabled");
  const up = enabled.filter(({ state }) => ["ready", "idle"].includes(state));
  const tools = enabled.reduce((sum, { tool_count }) => sum + tool_count, 0);
  if (enabled.length === 0) return "No server is enabled.";
  return `${up.length} of ${count(enabled.length, "server")} available, with ${count(tools, "tool")}.`;
}

async function reload() {
  /** @type {Record<string, string[]>} */
  const changes = await post("/admin/reload");
  const told = ["added", "removed", "restarted"].filter((how) => changes[how]?.length);
  const list = told.map((how) => `${how} ${changes[how]?.join(", ")}`).join("; ");
  toast("good", `Reloaded: ${list || "no server has changed"}.`);
}

/** @param {Figures} figures */
function totals({ runs, run_errors, run_p50_ms, run_p95_ms, calls, call_errors, tokens }) {
  const tile = (/** @type {string} */ value, /** @type {string} */ note) => [value, h("small", null, note)];
  const failed = (/** @type {number} */ errors, /** @type {number} */ all) =>
    errors ? `${number(errors)} failed (${percent(errors, all)})` : "None failed";
  const values = {
    Requests: tile(number(runs), failed(run_errors, runs)),
    "Tool calls": tile(number(calls), failed(call_errors, calls)),
    "Median request": tile(duration(run_p50_ms), `95th percentile ${duration(run_p95_ms)}`),
    Tokens: tile(
      compact(tokens.input + tokens.output),
      `${percent(tokens.cached, tokens.input)} of input cached`,
    ),
  };
  return facts(values, "tiles");
}

function toolTable() {
  /** @type {import("../parts/table.js").Column<Stats["tools"][number]>[]} */
  const columns = [
    [
      "Tool",
      ({ server, tool }) => h("a", { href: links.tool(server, tool) }, toolName(server, tool)),
      "main",
    ],
    ["Calls", ({ calls }) => number(calls), "figure"],
    ...USAGE,
  ];
  return table(
    columns,
    ({ server, tool }) => JSON.stringify([server, tool]),
    () => h("p", "padded hint", "No calls in this span."),
  );
}

function modelTable() {
  /** @type {import("../parts/table.js").Column<Stats["models"][number]>[]} */
  const columns = [
    ["Model", ({ model }) => h("a", { href: `#/requests${query({ model })}` }, visible(model)), "main"],
    ["Requests", ({ runs }) => number(runs), "figure"],
    ...USAGE,
  ];
  return table(
    columns,
    ({ model }) => model,
    () => h("p", "padded hint", "No requests in this span."),
  );
}
