// Reads and shows JSON as text, because `JSON.parse` rounds large numbers and drops repeated keys.

import { h } from "./dom.js";
import { visible } from "./text.js";

const DEEPEST_INDENT = 24;
/** Beyond this many, tokens are plain text: an element for each would make the page slow. */
const MOST_COLOURED = 4000;

/** Each token and where it starts. The text may be cut short. @param {string} text @returns {Generator<[string, number]>} */
function* tokens(text) {
  const start = /["{}[\],:]|[^\s"{}[\],:]+/g;
  for (let found; (found = start.exec(text));) {
    if (found[0] === '"') {
      let end = start.lastIndex;
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      start.lastIndex = end + 1;
    }
    yield [text.slice(found.index, start.lastIndex), found.index];
  }
}

const opens = (/** @type {string} */ token) => token === "{" || token === "[";
const closes = (/** @type {string} */ token) => token === "}" || token === "]";

/** The key and the text of each member of an object. In a list, the keys are empty. @param {string} text */
export function members(text) {
  /** @type {[string, string][]} */
  const found = [];
  let [depth, key, from] = [0, "", 0];
  for (const [token, at] of tokens(text)) {
    if (depth === 1 && token === ":") {
      key = JSON.parse(text.slice(from, at));
      from = at + 1;
    } else if (depth === 1 && (token === "," || closes(token))) {
      const value = text.slice(from, at).trim();
      if (value) found.push([key, value]);
      from = at + 1;
    } else if (depth === 0) from = at + 1;
    depth += Number(opens(token)) - Number(closes(token));
  }
  return found;
}

/** Parses a reply, but leaves `arguments` as text in each item of its list `name`. @param {string} text @param {string} name */
export function keepingArguments(text, name) {
  const reply = JSON.parse(text);
  members(new Map(members(text)).get(name) ?? "").forEach(([, item], index) => {
    reply[name][index].arguments = new Map(members(item)).get("arguments");
  });
  return reply;
}

/** Indented and coloured. @param {string} text @returns {Child[]} */
export function pretty(text) {
  /** @type {Child[]} */
  const shown = [];
  const all = Array.from(tokens(text), ([token]) => token);
  let [depth, plain] = [0, ""];
  all.forEach((token, index) => {
    const before = all[index - 1] ?? "";
    depth -= Number(closes(token));
    if (before === "," || opens(before) !== closes(token)) {
      plain += `\n${"  ".repeat(Math.max(0, Math.min(depth, DEEPEST_INDENT)))}`;
    }
    depth += Number(opens(token));
    if ("{}[],:".includes(token) || index > MOST_COLOURED) {
      plain += token === ":" ? ": " : token;
    } else {
      const kind = all[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
      shown.push(plain, h("span", `json-${kind}`, visible(token)));
      plain = "";
    }
  });
  return [shown, visible(plain)];
}

/** A block that shows `text` as JSON if it is an object or a list, and otherwise as it is. @param {string} text */
export function codeBlock(text) {
  return h("pre", "code", /^\s*[{[]/.test(text) && isJson(text) ? pretty(text) : visible(text));
}

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
