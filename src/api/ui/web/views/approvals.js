// The calls that wait, and the answers that stand.

import { get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { links } from "../lib/route.js";
import { visible } from "../lib/text.js";
import { approvalList } from "../parts/approval.js";
import { card, empty, heading, toolName } from "../parts/blocks.js";
import { button } from "../parts/controls.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { toast } from "../parts/toast.js";

/** @type {import("../parts/table.js").Column<Grant>[]} */
const COLUMNS = [
  ["Tool", ({ server, tool }) => h("a", { href: links.tool(server, tool) }, toolName(server, tool)), "main"],
  ["For", ({ caller }) => visible(caller)],
  ["Since", ({ created }) => moment(created, "minute"), "faint wide"],
  ["Action", (grant) => button("Revoke", () => revoke(grant), "small danger"), "figure"],
];

/** @param {Route} route */
export function approvalsView({ signal }) {
  const advice = "A call that needs your yes shows up here at once, and in the tab's title.";
  const none = h("div", "card", empty("shield", "Nothing is waiting", advice));
  const noGrants = () => h("p", "padded hint", "None. “Always allow” adds one, for one tool and one key.");
  const grants = table(COLUMNS, ({ id }) => id, noGrants);
  const load = async () => grants.show((await get("/admin/grants")).grants);
  return [
    heading(
      "Approvals",
      "The first answer counts, whether it comes from here, a terminal or a notification.",
    ),
    approvalList(signal, none),
    live({ topics: ["grants"], signal }, load, card("Standing grants", null, grants.element)).element,
  ];
}

/** @param {Grant} grant */
async function revoke({ id, tool }) {
  await send(path`/admin/grants/${id}`, { method: "DELETE" });
  toast("good", `Revoked the grant for \`${tool}\`.`);
}
