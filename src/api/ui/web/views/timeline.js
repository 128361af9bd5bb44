// One request, as a waterfall of model rounds, waits and tool calls.

import { get, path } from "../lib/api.js";
import { fill, h, sync } from "../lib/dom.js";
import { bytes, count, duration, moment, number } from "../lib/format.js";
import { links } from "../lib/route.js";
import { visible } from "../lib/text.js";
import { badge, card, disclosure, facts, heading, notice, toneOf, toolName } from "../parts/blocks.js";
import { exchange } from "../parts/exchange.js";
import { icon } from "../parts/icons.js";
import { live } from "../parts/live.js";

const KEPT_CHARACTERS = 1000;

/** @param {Route} route */
export function timelineView({ id, signal }) {
  const [subtitle, summary, steps, rest] = [h("span"), h("div", "stack"), h("div", "steps"), h("p", "hint")];
  let isRunning = false;
  const load = async () => {
    /** @type {Timeline} */
    const run = await get(path`/admin/runs/${id}`);
    isRunning = run.outcome === "running";
    fill(subtitle, visible(run.model), " · ", visible(run.caller), " · ", moment(run.time));
    fill(summary, run.error && notice("bad", run.error), h("div", "card padded", runFacts(run)));
    steps.style.setProperty("--whole", String(run.elapsed_ms || 1));
    sync(steps, run.steps, (_, index) => String(index), stepRow);
    fill(rest, run.steps_left_out > 0 && `${count(run.steps_left_out, "more step")} went unrecorded.`);
  };
  // A finished request is still followed, because a client's retry can take it up again.
  const following = { signal, gapMs: 1000, pollMs: () => isRunning && 1000 };
  const timeline = card("Timeline", h("span", "hint", "Open a step for its details"), steps);
  return [
    heading("Request", subtitle, h("a", { class: "button", href: "#/requests" }, "All requests")),
    live({ topics: ["runs"], ...following }, load, summary, timeline, rest).element,
  ];
}

/** @param {Tokens | null} tokens */
function tokenFacts(tokens) {
  if (!tokens || tokens.input + tokens.output === 0) return {};
  const cached = tokens.cached > 0 && h("span", "faint", ` (${number(tokens.cached)} cached)`);
  return { "Input tokens": [number(tokens.input), cached], "Output tokens": number(tokens.output) };
}

/** @param {Run} run */
function runFacts({ outcome, elapsed_ms, rounds, calls, tokens }) {
  return facts({
    Outcome: badge(outcome),
    Took: duration(elapsed_ms),
    Rounds: rounds,
    Calls: calls,
    ...tokenFacts(tokens),
  });
}

/** @param {Step} step */
function stepRow(step) {
  const { picture, name, note, details } = describe(step);
  const bar = h("span", `bar ${step.type} ${step.status === "ok" ? "" : toneOf(step.status)}`);
  bar.style.setProperty("--start", String(step.start_ms));
  bar.style.setProperty("--length", String(step.elapsed_ms));
  const summary = [
    h("span", "name", icon(picture), h("span", "clip", name), step.status !== "ok" && badge(step.status)),
    h("span", "note clip", note),
    h("span", "track", bar),
    h("span", "figure", duration(step.elapsed_ms)),
  ];
  return disclosure("step", summary, details);
}

/**
 * @param {Step} step
 * @returns {{picture: import("../parts/icons.js").Icon, name: Child, note?: Child, details: () => Child}}
 */
function describe(step) {
  const started = { "Started after": duration(step.start_ms) };
  switch (step.type) {
    case "round": {
      const { upstream, model, tokens, first_output_ms, finish_reason, sent_bytes, tool_bytes } = step;
      const own = {
        "First output": first_output_ms !== null && duration(first_output_ms),
        Sent: [bytes(sent_bytes), h("span", "faint", ` (${bytes(tool_bytes)} of tools)`)],
        "Finish reason": finish_reason && visible(finish_reason),
      };
      return {
        picture: "spark",
        name: visible(`${upstream}/${model}`),
        note: tokens && `${number(tokens.input)} tokens in, ${number(tokens.output)} out`,
        details: () => facts({ ...started, ...tokenFacts(tokens), ...own }),
      };
    }
    case "call": {
      const { server, tool, result, result_bytes } = step;
      const link = server && tool && h("a", { href: links.tool(server, tool) }, visible(step.name));
      return {
        picture: "tool",
        name: server && tool ? toolName(server, tool) : visible(step.name),
        note: h("span", "mono", visible(step.arguments?.slice(0, 120) ?? "")),
        details: () => [
          facts({ ...started, "Result size": bytes(result_bytes), Tool: link }),
          exchange(step.arguments, result, KEPT_CHARACTERS),
        ],
      };
    }
    case "wait":
      return { picture: "clock", name: "Waiting for approval", details: () => facts(started) };
    case "resume":
      return {
        picture: "refresh",
        name: "Resumed",
        note: "The client sent it again",
        details: () => facts(started),
      };
  }
}
