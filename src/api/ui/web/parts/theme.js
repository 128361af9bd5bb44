// Light, dark, or whatever the system says.

import { fill, h } from "../lib/dom.js";
import { icon } from "./icons.js";

const STORED = "toolmux.theme";
const THEMES = /** @type {const} */ ({
  system: { picture: "half", next: "light" },
  light: { picture: "sun", next: "dark" },
  dark: { picture: "moon", next: "system" },
});

function chosen() {
  const name = localStorage.getItem(STORED);
  return name === "light" || name === "dark" ? name : "system";
}

export function applyTheme() {
  document.documentElement.dataset.theme = chosen();
}

export function themeButton() {
  const button = h("button", { class: "quiet square", type: "button" });
  const show = () => {
    button.title = button.ariaLabel = `Theme: ${chosen()}`;
    fill(button, icon(THEMES[chosen()].picture));
  };
  button.addEventListener("click", () => {
    localStorage.setItem(STORED, THEMES[chosen()].next);
    applyTheme();
    show();
  });
  show();
  return button;
}
