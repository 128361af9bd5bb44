// Buttons and filters.

import { messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/**
 * A button that is busy while its action runs, and tells of a failure.
 * It is never `disabled`, which would drop the keyboard's focus.
 * @param {Child} label
 * @param {() => unknown} act
 * @param {string} [look]
 */
export function button(label, act, look = "") {
  const element = h("button", { type: "button", class: look }, label);
  element.addEventListener("click", async () => {
    if (element.closest("[aria-disabled=true]")) return;
    element.ariaDisabled = "true";
    try {
      await act();
    } catch (error) {
      toast("bad", messageOf(error));
    } finally {
      element.ariaDisabled = null;
    }
  });
  return element;
}

/** @param {import("./icons.js").Icon} name @param {string} label @param {() => unknown} act */
export function iconButton(name, label, act) {
  const element = button(icon(name), act, "quiet square");
  element.title = element.ariaLabel = label;
  return element;
}

/** A line for a shell. Only a secure page may use the clipboard. @param {string} text */
export function command(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("good", "Copied."));
  return h("div", "command", h("pre", null, text), isSecureContext && iconButton("copy", "Copy", copy));
}

/** A few choices side by side. @param {string} label @param {string[]} options @param {string} chosen @param {(option: string) => unknown} choose */
export function segments(label, options, chosen, choose) {
  const buttons = options.map((option) => {
    const onclick = () => {
      if (choose(option) === false) return;
      buttons.forEach((other) => (other.ariaPressed = String(other.textContent === option)));
    };
    return h("button", { type: "button", "aria-pressed": String(option === chosen), onclick }, option);
  });
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/** @param {string} label @param {string} value @param {(value: string) => void} search */
export function searchBox(label, value, search) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value,
    spellcheck: "false",
  });
  input.addEventListener("input", () => search(input.value));
  return h("div", "search", icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"));
}
