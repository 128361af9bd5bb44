// The API viewer: `/openapi.json` as one page, with a menu that can be searched.

import { messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { prose } from "../lib/text.js";
import { empty, heading, notice } from "../parts/blocks.js";
import { searchBox } from "../parts/controls.js";
import { frame } from "../parts/frame.js";
import { applyTheme, themeButton } from "../parts/theme.js";
import { endpointCard, methodBadge } from "./endpoint.js";

/** In the order in which they are shown. Any other follows, under its own name. */
const TAGS = new Map(
  Object.entries({
    openai: "OpenAI API",
    mcp: "MCP",
    servers: "Servers",
    tools: "Tools",
    approvals: "Approvals",
    access: "Keys and grants",
    history: "History",
    daemon: "Daemon",
  }),
);
const INTRODUCTION =
  "Send `Authorization: Bearer KEY` unless a route says otherwise. `toolmux key` prints the owner's key, which reaches " +
  "everything. An app's key reaches `/v1` and `/mcp`.";

/** @param {ApiDescription} api */
function sections(api) {
  const endpoints = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      path,
      method: method.toUpperCase(),
    })),
  );
  const tagOf = (/** @type {Endpoint} */ { tags }) => tags?.[0] ?? "other";
  return [...new Set([...TAGS.keys(), ...endpoints.map(tagOf)])].map((tag) => {
    const title = TAGS.get(tag) ?? tag;
    const entries = endpoints
      .filter((it) => tagOf(it) === tag)
      .map((endpoint) => {
        const { operationId, method, path, summary, description } = endpoint;
        return {
          words: [method, path, summary, description].join(" ").toLowerCase(),
          link: h(
            "a",
            { href: `#${operationId}`, title: summary },
            methodBadge(method),
            h("span", "clip", path),
          ),
          card: endpointCard(endpoint, api),
        };
      });
    return {
      entries,
      menu: h(
        "div",
        "nav",
        h("h2", "eyebrow", title),
        entries.map(({ link }) => link),
      ),
      body: h(
        "section",
        "stack",
        h("h2", "tag", title),
        entries.map(({ card }) => card),
      ),
    };
  });
}

/** @param {ApiDescription} api */
function show(api) {
  const [all, none] = [
    sections(api),
    empty("search", "No route matches", "Search for a path, a method or a word."),
  ];
  const search = (/** @type {string} */ text) => {
    const wanted = text.toLowerCase().split(/\s+/);
    for (const { entries, menu, body } of all) {
      entries.forEach(
        ({ words, link, card }) => (link.hidden = card.hidden = !wanted.every((it) => words.includes(it))),
      );
      menu.hidden = body.hidden = entries.every(({ card }) => card.hidden);
    }
    none.hidden = all.some(({ body }) => !body.hidden);
  };
  search("");
  const side = h(
    "div",
    "side",
    searchBox("Search routes", "", search),
    h(
      "nav",
      { class: "scrolls routes", "aria-label": "Routes" },
      all.map(({ menu }) => menu),
    ),
    h("footer", null, h("span", "connection", `Version ${api.info.version}`), themeButton()),
  );
  const actions = [
    h("a", { class: "button", href: "/openapi.json" }, "openapi.json"),
    h("a", { class: "button", href: "/ui" }, "Dashboard"),
  ];
  const head = heading("API reference", `${api.info.description}.`, actions);
  frame(
    side,
    h(
      "div",
      "view reference",
      head,
      h("p", null, prose(INTRODUCTION)),
      all.map(({ body }) => body),
      none,
    ),
  );
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

applyTheme();
try {
  show(await (await fetch("/openapi.json")).json());
} catch (error) {
  const text = `The description could not be loaded (${messageOf(error)}). Start toolmux, and reload this page.`;
  fill(document.body, h("main", "sign-in", notice("bad", text)));
}
