// The page's frame: a sidebar, which at phone width is a menu, beside the content.

import { fill, h } from "../lib/dom.js";
import { iconButton } from "./controls.js";

export function brand() {
  return h("a", { class: "brand", href: "/ui#/" }, h("img", { src: "/ui/logo.svg", alt: "" }), "toolmux");
}

/** Fills the page, and gives its main element. @param {HTMLElement} side @param {Child[]} content */
export function frame(side, ...content) {
  const main = h("main", { tabindex: -1 }, content);
  const menu = iconButton("menu", "Menu", () => setOpen(menu.ariaExpanded !== "true"));
  const aside = h("aside", "sidebar", h("header", null, brand(), menu), side);
  const setOpen = (/** @type {boolean} */ isOpen) => {
    menu.ariaExpanded = String(isOpen);
    aside.classList.toggle("open", isOpen);
  };
  setOpen(false);
  aside.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a")) setOpen(false);
  });
  addEventListener("hashchange", () => setOpen(false));
  addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    const isTyping = document.activeElement?.matches("input, select, textarea");
    if (event.key === "Escape") setOpen(false);
    if (event.key === "/" && !isTyping && search instanceof HTMLElement) {
      event.preventDefault();
      search.focus();
    }
  });
  const skip = h(
    "button",
    { class: "skip", type: "button", onclick: () => main.focus() },
    "Skip to the content",
  );
  fill(document.body, skip, aside, main);
  return main;
}
