// What is around every view, and which view that is.

import { fill, h } from "./lib/dom.js";
import { connect, connection, waiting } from "./lib/events.js";
import { count } from "./lib/format.js";
import { currentRoute } from "./lib/route.js";
import { empty, notice } from "./parts/blocks.js";
import { frame } from "./parts/frame.js";
import { markCurrent, sidebar } from "./sidebar.js";
import { followServers } from "./state.js";
import { approvalsView } from "./views/approvals.js";
import { callsView } from "./views/calls.js";
import { chatView } from "./views/chat.js";
import { overview } from "./views/overview.js";
import { requestsView } from "./views/requests.js";
import { serverView } from "./views/server.js";
import { timelineView } from "./views/timeline.js";
import { toolsView } from "./views/tools.js";

/** @type {Map<string, (route: Route) => Child>} */
const VIEWS = new Map(
  Object.entries({
    "": overview,
    approvals: approvalsView,
    calls: callsView,
    chat: chatView,
    requests: (/** @type {Route} */ route) => (route.id ? timelineView(route) : requestsView(route)),
    servers: serverView,
    tools: toolsView,
  }),
);

export function openShell() {
  const [side, banner, outlet] = [sidebar(), h("div", { class: "banner", role: "status" }), h("div", "view")];
  const main = frame(side, banner, outlet);
  let leaving = new AbortController();

  const announce = () => {
    const title = outlet.querySelector("h1")?.textContent ?? "Not found";
    document.title = `${waiting.now ? `(${waiting.now}) ` : ""}${title} · toolmux`;
    fill(banner, connection.now === "offline" ? offlineNotice() : waitingNotice());
  };
  const show = () => {
    leaving.abort();
    leaving = new AbortController();
    const { view, ...route } = currentRoute();
    fill(outlet, (VIEWS.get(view) ?? nowhere)({ ...route, signal: leaving.signal }));
    markCurrent(side);
    announce();
  };
  addEventListener("hashchange", () => {
    main.focus();
    show();
    scrollTo(0, 0);
  });
  show();
  connection.watch(announce);
  waiting.watch(announce);
  followServers();
  connect();
}

function offlineNotice() {
  const advice =
    "Start it with `toolmux serve`, or find the cause with `toolmux doctor`. This page keeps trying.";
  return notice("bad", `**toolmux does not answer.** ${advice}`);
}

function waitingNotice() {
  if (!waiting.now || ["approvals", "chat"].includes(currentRoute().view)) return null;
  const text = `**${count(waiting.now, "call")} ${waiting.now === 1 ? "waits" : "wait"} for your answer.**`;
  return notice("warn", text, h("a", { class: "button", href: "#/approvals" }, "Review"));
}

function nowhere() {
  return empty(
    "search",
    "There is no such page",
    "",
    h("a", { class: "button", href: "#/" }, "Go to the overview"),
  );
}
