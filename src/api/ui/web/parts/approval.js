// The calls that wait for a person, each with all that the answer should rest on.

import { getText, path, post } from "../lib/api.js";
import { h, sync } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { keepingArguments, members, pretty } from "../lib/json.js";
import { links } from "../lib/route.js";
import { exact, visible } from "../lib/text.js";
import { badge, labelled, notice } from "./blocks.js";
import { button } from "./controls.js";
import { schemaFields } from "./form.js";
import { live } from "./live.js";

/** After the list has moved, a click may have been meant for the call that was there before. */
const SETTLE_MS = 500;
const MOST_SHOWN = 20;

/** @param {AbortSignal} signal @param {HTMLElement} [whenNone] */
export function approvalList(signal, whenNone) {
  const [list, more] = [h("div", { class: "stack", tabindex: -1 }), h("p", "hint")];
  let settling = 0;
  const load = async () => {
    /** @type {{approvals: Approval[]}} */
    const { approvals } = keepingArguments(await getText("/admin/approvals"), "approvals");
    const hadFocus = list.contains(document.activeElement);
    if (sync(list, approvals.slice(0, MOST_SHOWN), ({ id }) => id, approvalCard)) {
      list.ariaDisabled = "true";
      clearTimeout(settling);
      settling = setTimeout(() => (list.ariaDisabled = null), SETTLE_MS);
    }
    if (hadFocus && !list.contains(document.activeElement)) list.focus({ preventScroll: true });
    more.textContent =
      approvals.length > MOST_SHOWN ? `${count(approvals.length, "call")} wait. These are the oldest.` : "";
    if (whenNone) whenNone.hidden = approvals.length > 0;
  };
  return live({ topics: ["approvals"], signal }, load, list, more, whenNone).element;
}

/** @param {Approval} approval */
function approvalCard(approval) {
  const { tool, server, caller, run, question } = approval;
  const request = run && [" · ", h("a", { href: links.request(run) }, "What led to it")];
  const what = question
    ? ["The server ", h("b", null, visible(server)), " has a question, in a call by "]
    : "Called by ";
  const title = h(
    "div",
    "grow",
    h("h2", "mono", visible(tool)),
    h("p", "hint", what, h("b", null, visible(caller)), request),
  );
  const head = h("header", null, title, badge("waiting"));
  return h(
    "article",
    { class: "card approval", "aria-label": tool },
    head,
    question ? ask(approval, question) : permit(approval),
  );
}

/** @param {Approval} approval @param {string} decision @param {string} [content] */
function answer({ id }, decision, content = "{}") {
  return post(path`/admin/approvals/${id}`, `{"decision": "${decision}", "content": ${content}}`);
}

/** @param {Approval} approval */
function permit(approval) {
  const { changed } = approval;
  const warning = "**This tool has changed** since you chose to always allow it.";
  return [
    h(
      "div",
      "padded stack",
      changed && [notice("warn", warning), labelled("Changes", diff(changed))],
      labelled("Arguments", wholeArguments(approval.arguments)),
    ),
    h(
      "footer",
      "actions",
      button("Allow once", () => answer(approval, "allow"), "primary"),
      button("Always allow", () => answer(approval, "always")),
      button("Deny", () => answer(approval, "deny"), "danger"),
    ),
  ];
}

/** Nothing is cut, folded or scrolled out of sight. @param {string} text */
function wholeArguments(text) {
  const rows = members(text).map(([name, value]) => {
    const shown = value.startsWith('"')
      ? h("span", "json-string quoted", exact(JSON.parse(value)))
      : pretty(value);
    return [h("dt", null, exact(name)), h("dd", null, shown)];
  });
  return rows.length ? h("dl", "arguments", rows) : h("p", "hint", "None.");
}

/** @param {string} text */
function diff(text) {
  const look = (/** @type {string} */ line) => ({ "+": "good", "-": "bad" })[line.charAt(0)] ?? "";
  const lines = text.trimEnd().split("\n");
  return h(
    "pre",
    "code diff",
    lines.map((line) => h("div", look(line), visible(line || " "))),
  );
}

/** @param {Approval} approval @param {NonNullable<Approval["question"]>} question */
function ask(approval, { message, schema, url }) {
  const fields = schemaFields(schema ?? {});
  const accept = button(
    "Accept",
    () => form.reportValidity() && answer(approval, "allow", fields.read()),
    "primary",
  );
  const isWebPage = url && /^https?:\/\//i.test(url);
  const page = isWebPage
    ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, visible(url))
    : url && visible(url);
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    accept.click();
  };
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "padded stack", onsubmit },
    h("p", "prose", visible(message)),
    page && labelled("Visit this page, then accept", h("pre", "code", page)),
    fields.elements,
  );
  return [
    form,
    h(
      "footer",
      "actions",
      accept,
      button("Decline", () => answer(approval, "deny"), "danger"),
    ),
  ];
}
