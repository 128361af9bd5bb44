// What went into a call and what came out, as far as the daemon has kept it.

import { h } from "../lib/dom.js";
import { codeBlock } from "../lib/json.js";
import { labelled } from "./blocks.js";

/** @param {string | null} text */
export function keptArguments(text) {
  return labelled("Arguments", text === null ? h("p", "hint", "No text is kept.") : codeBlock(text));
}

/** @param {string | null} sent @param {string | null | undefined} result @param {number} cutAt How many characters of a result are kept. */
export function exchange(sent, result, cutAt) {
  if (!result) return keptArguments(sent);
  const label = result.length < cutAt ? "Result" : "The start of the result";
  return h("div", "pairs", keptArguments(sent), labelled(label, codeBlock(result)));
}
