// A part of a view that keeps itself current, with its loading and error states.

import { ApiError, messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { follow } from "../lib/events.js";
import { notice } from "./blocks.js";
import { button } from "./controls.js";

/**
 * `content` shows once `load` has filled it.
 * @param {import("../lib/events.js").Following} following
 * @param {() => Promise<void>} load
 * @param {Child[]} content
 */
export function live(following, load, ...content) {
  const [trouble, loaded] = [
    h("div", { role: "alert" }),
    h("div", { class: "stack", hidden: true }, content),
  ];
  const element = h("div", { class: "live stack", "aria-busy": "true" }, trouble, loaded);
  const refresh = follow(following, async () => {
    try {
      await load();
      fill(trouble);
      loaded.hidden = false;
    } catch (error) {
      // The banner says that the daemon is away, and what was last seen is worth keeping.
      const isTold = error instanceof ApiError && error.status === 0 && !loaded.hidden;
      fill(trouble, !isTold && notice("bad", messageOf(error), button("Try again", refresh)));
    }
    element.ariaBusy = null;
  });
  return { element, refresh };
}
