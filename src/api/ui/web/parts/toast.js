// Says how an action went.

import { h } from "../lib/dom.js";
import { notice } from "./blocks.js";

const MOST = 3;
const tray = h("div", { class: "toasts", role: "status" });

/** @param {Tone} tone @param {string} text */
export function toast(tone, text) {
  if (!tray.isConnected) document.body.append(tray);
  if (tray.children.length === MOST) tray.firstElementChild?.remove();
  const shown = tray.appendChild(notice(tone, text));
  setTimeout(() => shown.remove(), tone === "bad" ? 12_000 : 4000);
}
