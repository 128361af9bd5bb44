// Scripts about files, whose effects and results a test can check for itself.

import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";

import { script } from "./asking.js";
import { notePath } from "./stack.js";

/** A file's text, which the model can only know from a tool's result. */
export async function newSecret() {
  const [path, text] = [await notePath("secret.txt"), randomUUID()];
  writeFileSync(path, text);
  return { path, text, read: ["mcp__files__read_text_file", { path }] };
}

/** A file that gains a mark each time that the call `add` runs. */
export async function newTally() {
  const path = await notePath("tally.txt");
  writeFileSync(path, "end");
  return {
    add: ["mcp__files__edit_file", { path, edits: [{ oldText: "end", newText: "|end" }] }],
    marks: () => readFileSync(path, "utf8").split("|").length - 1,
  };
}

export function reading(secret) {
  return script([{ text: "Looking.", calls: [secret.read] }, { text: "I have read it." }]);
}

export function recalling() {
  return script([{ text: "It said: $earlier" }]);
}

/** The client's call stands between two of ours. */
export function mixing(secret, tally) {
  const calls = [secret.read, ["weather", { city: "Oslo" }], tally.add];
  return script([{ calls }, { text: "$results" }]);
}
