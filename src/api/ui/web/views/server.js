// One server: its state, its controls and what it has printed.

import { get, path, post, query } from "../lib/api.js";
import { fill, h, keepingToEnd } from "../lib/dom.js";
import { bytes, number } from "../lib/format.js";
import { visible } from "../lib/text.js";
import { badge, card, empty, facts, heading, notice } from "../parts/blocks.js";
import { button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { live } from "../parts/live.js";
import { toast } from "../parts/toast.js";
import { serverList } from "../state.js";

// eslint-disable-next-line no-control-regex -- A terminal's colours begin with an escape.
const COLOURS = /\x1b\[[\d;]*m/g;

/** @type {Record<string, string>} */
const MEANINGS = {
  starting: "It is starting. A first run of npx or uvx can take minutes.",
  ready: "It is running and takes calls.",
  backoff: "It has ended, and is started again after a delay.",
  idle: "It starts when one of its tools is called.",
  failed: "It needs you: mend what the error names, then restart it.",
  disabled: "It is switched off, and its tools are not offered.",
};

/** @param {Route} route */
export function serverView({ id: name, signal }) {
  const [meaning, actions, about, output] = [h("span"), h("div", "actions"), h("div", "stack"), h("div")];
  serverList.watch((list) => {
    const server = list?.servers.find((it) => it.name === name);
    const gone = empty(
      "server",
      "There is no such server",
      "It may have been removed. `toolmux add` adds one.",
    );
    fill(meaning, server && [badge(server.state), " ", meaningOf(server)]);
    fill(actions, server && controls(server));
    fill(about, server ? description(server) : list && h("div", "card", gone));
    if (server && !output.hasChildNodes()) fill(output, logs(name, signal));
    output.hidden = !server;
  }, signal);
  return [heading(visible(name), meaning, actions), about, output];
}

/** @param {Server} server */
function meaningOf({ state, error }) {
  return state === "starting" && error ? "It has failed, and is being tried again." : MEANINGS[state];
}

/** @param {Server} server */
function controls({ name, state }) {
  const order = (/** @type {string} */ action) => async () => {
    /** @type {Server} */
    const after = await post(path`/admin/servers/${name}/${action}`);
    toast(after.error ? "bad" : "good", `\`${name}\` is ${after.error ? "not ready" : after.state}.`);
  };
  if (state === "disabled") return button("Enable", order("enable"), "primary");
  return [
    button([icon("refresh"), "Restart"], order("restart")),
    button("Disable", order("disable"), "danger"),
  ];
}

/** @param {Server} server */
function description(server) {
  const filter = query({ server: server.name });
  const values = {
    Tools: h("a", { href: `#/tools${filter}` }, number(server.tool_count)),
    "Tokens a round": server.schema_tokens > 0 && `about ${number(server.schema_tokens)}`,
    Restarts: server.restarts,
    Process: server.pid,
    Memory: server.memory_bytes !== null && bytes(server.memory_bytes),
    Transport: server.transport,
    Protocol: server.protocol_version && visible(server.protocol_version),
    Calls: h("a", { href: `#/calls${filter}` }, "Show them"),
  };
  const source = h("footer", "hint", "Defined in ", h("code", null, visible(server.source)));
  return [
    server.error && notice("bad", server.error.replace(COLOURS, "")),
    server.notes.map((note) => notice("plain", note)),
    h("div", "card", h("div", "padded", facts(values)), source),
  ];
}

/** @param {string} name @param {AbortSignal} signal */
function logs(name, signal) {
  const log = h("pre", { class: "log", tabindex: 0, role: "region", "aria-label": "Log" });
  /** @type {string | null} */
  let shown = null;
  const load = async () => {
    const text = (await get(path`/admin/servers/${name}/logs`)).lines.join("\n").replace(COLOURS, "");
    if (text === shown) return;
    // Until its first load is over, the log is hidden and cannot scroll.
    if (shown === null) requestAnimationFrame(() => (log.scrollTop = log.scrollHeight));
    shown = text;
    keepingToEnd(log, () => fill(log, text ? visible(text) : h("span", "faint", "It has printed nothing.")));
  };
  const content = card("Log", h("span", "hint", "Standard error, with secrets masked"), log);
  return live({ topics: ["servers"], signal, pollMs: () => 2000 }, load, content).element;
}
