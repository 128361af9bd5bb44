// The list of servers, which the sidebar and several views show from one request.

import { get } from "./lib/api.js";
import { follow } from "./lib/events.js";
import { Value } from "./lib/value.js";

export const serverList = new Value(/** @type {ServerList | null} */ (null));

export function followServers() {
  follow({ topics: ["servers", "tools"] }, async () => {
    // The last list stays up, under the notice that the daemon is away.
    serverList.set(await get("/admin/servers").catch(() => serverList.now));
  });
}
