// The views, the servers and the state of the connection.

import { session } from "./lib/api.js";
import { fill, h, sync } from "./lib/dom.js";
import { connection, waiting } from "./lib/events.js";
import { number } from "./lib/format.js";
import { currentRoute, links } from "./lib/route.js";
import { prose, visible } from "./lib/text.js";
import { dot } from "./parts/blocks.js";
import { iconButton } from "./parts/controls.js";
import { icon } from "./parts/icons.js";
import { themeButton } from "./parts/theme.js";
import { serverList } from "./state.js";

export function sidebar() {
  const [pending, status] = [h("span", "count"), h("span", "connection")];
  const servers = h("div", "nav");
  const none = h(
    "p",
    { class: "hint", hidden: true },
    prose("None yet. Run `toolmux import` or `toolmux add`."),
  );
  const entry = (
    /** @type {string} */ href,
    /** @type {import("./parts/icons.js").Icon} */ name,
    label = "",
  ) => h("a", { href }, icon(name), h("span", "grow", label), name === "shield" && pending);

  const side = h(
    "div",
    "side",
    h(
      "nav",
      { class: "nav", "aria-label": "Views" },
      entry("#/", "chart", "Overview"),
      entry("#/approvals", "shield", "Approvals"),
      entry("#/requests", "timeline", "Requests"),
      entry("#/calls", "list", "Calls"),
      entry("#/tools", "tool", "Tools"),
      entry("#/chat", "chat", "Chat"),
    ),
    h("nav", { class: "scrolls", "aria-label": "Servers" }, h("h2", "eyebrow", "Servers"), servers, none),
    h(
      "footer",
      null,
      status,
      h(
        "a",
        {
          class: "button quiet square",
          href: "/docs",
          title: "API reference",
          "aria-label": "API reference",
        },
        icon("book"),
      ),
      themeButton(),
      iconButton("exit", "Sign out", session.close),
    ),
  );
  waiting.watch((calls) => fill(pending, calls > 0 && calls));
  connection.watch((state) => fill(status, dot(state), state));
  serverList.watch((list) => {
    const shown = list?.servers.map(({ name, state, tool_count, error }) => ({
      name,
      state,
      tool_count,
      error,
    }));
    sync(servers, shown ?? [], ({ name }) => name, serverEntry);
    none.hidden = shown?.length !== 0;
    markCurrent(side);
  });
  return side;
}

/** @param {Pick<Server, "name" | "state" | "tool_count" | "error">} server */
function serverEntry({ name, state, tool_count, error }) {
  const isReady = state === "ready";
  return h(
    "a",
    { class: "server-entry", href: links.server(name) },
    dot(state),
    h("span", "grow clip", visible(name)),
    h("span", isReady ? "spoken" : "aside", state),
    (isReady || tool_count > 0) && h("span", "aside", number(tool_count), h("span", "spoken", " tools")),
    error && h("span", "why clip", visible(error.split(/[;\n]/, 1)[0] ?? "")),
  );
}

/** @param {Element} side */
export function markCurrent(side) {
  const { view, id } = currentRoute();
  const here = view === "servers" ? links.server(id) : `#/${view}`;
  side.querySelectorAll("a").forEach((link) => (link.ariaCurrent = link.hash === here ? "page" : null));
}
