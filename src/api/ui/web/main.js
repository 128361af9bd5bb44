// Starts the dashboard: signs in, or asks how to.

import { ApiError, messageOf, session } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { applyTheme } from "./parts/theme.js";
import { openShell } from "./shell.js";
import { signIn } from "./views/sign-in.js";

const TICKET = "#ticket=";
const SPENT = "toolmux.spent";

/** Gives what went wrong, if anything. */
async function redeemTicket() {
  const ticket = location.hash.slice(TICKET.length);
  history.replaceState(null, "", "#/");
  // Showing the daemon a ticket twice would end the session that it opened.
  if (localStorage.getItem(SPENT) === ticket && session.token()) return "";
  try {
    await session.open(ticket);
    localStorage.setItem(SPENT, ticket);
    return "";
  } catch (error) {
    const isRefused = error instanceof ApiError && error.status === 401;
    return isRefused ? "That link has expired, or has been used already." : messageOf(error);
  }
}

applyTheme();
session.followOtherTabs();
addEventListener("hashchange", (event) => {
  if (!location.hash.startsWith(TICKET)) return;
  event.stopImmediatePropagation();
  location.reload();
});

const ended = session.hasJustEnded() ? "Your session has ended, as it does when toolmux restarts." : "";
const trouble = location.hash.startsWith(TICKET) ? await redeemTicket() : ended;
if (session.token()) openShell();
else fill(document.body, signIn(trouble, openShell));
