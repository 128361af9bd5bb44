// The pieces that views are made of.

import { h } from "../lib/dom.js";
import { prose, visible } from "../lib/text.js";
import { icon } from "./icons.js";

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["ok", "ready", "allow", "live"]],
  ["warn", ["ask", "asked", "backoff", "unanswered", "unknown", "denied", "waiting"]],
  ["bad", ["error", "failed", "deny", "invalid", "offline"]],
  ["busy", ["running", "starting", "connecting"]],
];

/** Of a state, a status or a decision. @param {string} word */
export const toneOf = (word) => TONES.find(([, words]) => words.includes(word))?.[0] ?? "plain";

/** @param {string} word */
export const badge = (word) => h("span", `badge ${toneOf(word)}`, word);

/** @param {string} word */
export const dot = (word) => h("span", `dot ${toneOf(word)}`);

/** @param {string} server @param {string} tool */
export const toolName = (server, tool) => [h("span", "faint", visible(server), " / "), visible(tool)];

/** @param {Child} title @param {Child} subtitle @param {Child[]} actions */
export function heading(title, subtitle, ...actions) {
  return h(
    "header",
    "heading",
    h("div", "grow", h("h1", null, title), h("p", null, subtitle)),
    h("div", "actions", actions),
  );
}

/** @param {Child} title @param {Child} beside @param {Child[]} content */
export function card(title, beside, ...content) {
  return h("section", "card", h("header", null, h("h2", "grow", title), beside), content);
}

/** @param {Tone} tone @param {string} text @param {Child[]} actions */
export function notice(tone, text, ...actions) {
  const sign = ["warn", "bad"].includes(tone) && icon("alert");
  return h("div", `notice ${tone}`, sign, h("div", "grow prose", prose(text)), actions);
}

/** @param {import("./icons.js").Icon} picture @param {string} title @param {string} advice @param {Child[]} actions */
export function empty(picture, title, advice, ...actions) {
  return h(
    "div",
    "empty",
    icon(picture),
    h("p", "title", title),
    advice && h("p", null, prose(advice)),
    actions,
  );
}

/** Labelled values, of which the empty ones are left out. @param {Record<string, Child>} values @param {string} [look] */
export function facts(values, look = "facts") {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    look,
    known.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );
}

/** @param {string} label @param {Child[]} content */
export const labelled = (label, ...content) => h("div", "labelled", h("h3", "eyebrow", label), content);

/** Its content is only built when it is opened. @param {Props} props @param {Child} summary @param {() => Child} content */
export function disclosure(props, summary, content) {
  const element = h("details", props, h("summary", null, summary));
  element.addEventListener("toggle", () => element.append(h("div", "disclosed", content())), { once: true });
  return element;
}
