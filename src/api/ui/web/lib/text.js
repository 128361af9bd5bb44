// Shows text that models and servers have written, so that none of it can hide.

import { h } from "./dom.js";

/** Runs of whatever draws nothing, steers the layout or passes for a space, but for spaces, tabs and line feeds. */
const HIDDEN = /((?:(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]){1,100})/u;

/** In one text. An element for each of a million would stall the page. */
const MOST_MARKS = 2000;

/** @param {string} run */
function spell(run) {
  const code = (/** @type {string} */ it) =>
    (it.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return [...run].map((character) => `U+${code(character)}`).join(" ");
}

/** `text`, with every invisible character spelled out. @param {string} text @returns {Child[]} */
export function visible(text) {
  const pieces = text.split(HIDDEN);
  const rest = pieces.splice(2 * MOST_MARKS).map((piece, index) => (index % 2 ? `‹${spell(piece)}›` : piece));
  return [
    pieces.map((piece, index) => (index % 2 ? h("mark", "unseen", spell(piece)) : piece)),
    rest.join(""),
  ];
}

/** As `visible`, and a line feed or a tab cannot be taken for wrapping or spaces. @param {string} text @returns {Child[]} */
export function exact(text) {
  const pieces = text.split(/([\n\t])/);
  const rest = pieces.splice(2 * MOST_MARKS).join("");
  const mark = (/** @type {string} */ it) => [h("span", it === "\n" ? "line-feed" : "tab"), it];
  return [pieces.map((piece, index) => (index % 2 ? mark(piece) : visible(piece))), visible(rest)];
}

/**
 * The little of Markdown that messages need: code and bold. Nothing becomes a link or an image.
 * @param {string} text
 * @param {(text: string) => Child} [show]
 * @returns {Child[]}
 */
export function prose(text, show = visible) {
  const inline = (/** @type {string} */ piece, /** @type {number} */ index) => {
    if (index % 2 === 0) return show(piece);
    return piece.startsWith("`")
      ? h("code", null, show(piece.slice(1, -1)))
      : h("strong", null, show(piece.slice(2, -2)));
  };
  return text
    .split(/\n*^```[\w+-]*$\n*/m)
    .map((block, index) =>
      index % 2 ? h("pre", "code", show(block)) : block.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*)/).map(inline),
    );
}
