// For a browser that has no session.

import { ApiError, messageOf, session } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { prose } from "../lib/text.js";
import { notice } from "../parts/blocks.js";
import { command } from "../parts/controls.js";
import { brand } from "../parts/frame.js";

/** @param {string} trouble Why the person is here, if they were on their way in. @param {() => void} enter */
export function signIn(trouble, enter) {
  const alert = h("div", { role: "alert" }, trouble && notice("warn", trouble));
  const key = h("input", {
    id: "key",
    type: "password",
    required: true,
    pattern: String.raw`\s*[!-~]+\s*`,
    autocomplete: "off",
    autofocus: true,
  });
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    try {
      await session.open(key.value.trim());
      enter();
    } catch (error) {
      const isWrong = error instanceof ApiError && error.status === 401;
      fill(
        alert,
        notice("bad", isWrong ? "That is not the key that `toolmux key` prints." : messageOf(error)),
      );
      key.select();
    }
  };
  const form = h(
    "form",
    { class: "card padded stack", onsubmit },
    h("h1", null, "Sign in"),
    alert,
    h("p", null, "Run this in a terminal, and the dashboard opens signed in:"),
    command("toolmux ui"),
    h("p", "divider", "or"),
    h(
      "div",
      "field",
      h("label", { for: "key" }, "Owner key"),
      key,
      h("p", "hint", prose("`toolmux key` prints it. It is not stored here.")),
    ),
    h("button", "primary", "Sign in"),
  );
  return h("main", "sign-in", brand(), form, h("a", { href: "/docs" }, "API reference"));
}
