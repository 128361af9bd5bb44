import assert from "node:assert/strict";

import { TRUSTING, press, see, story } from "./support/browser.js";
import { server } from "./support/daemon.js";

const entry = (page, name) => page.getByRole("navigation", { name: "Servers" }).getByRole("link", { name });

story(
  "a killed server is seen to come back",
  { config: server("s", "gate=open") },
  async ({ daemon, page, open }) => {
    await daemon.write("open");
    await open("servers/s");
    await entry(page, "s ready 4 tools").waitFor();
    const { pid } = await daemon.ask("/admin/servers/s");
    await see(page, String(pid));

    await daemon.erase("open");
    process.kill(pid, "SIGKILL");
    await entry(page, /^s starting/).waitFor();
    await daemon.write("open");

    await entry(page, "s ready 4 tools").waitFor();
    const after = await daemon.ask("/admin/servers/s");
    assert.notEqual(after.pid, pid);
    await see(page, String(after.pid));
    await see(page, /^Restarts1$/);
  },
);

story(
  "a server is read, restarted, disabled and enabled",
  { config: TRUSTING + server("bad", "crash") },
  async ({ daemon, page, open }) => {
    await open();
    await entry(page, /^bad .*exit/).click();
    await see(page.getByRole("region", { name: "Log" }), "cannot log in");

    await entry(page, "s ready").click();
    const { pid } = await daemon.ask("/admin/servers/s");
    await press(page, "Restart");
    await see(page, "s is ready");
    assert.notEqual((await daemon.ask("/admin/servers/s")).pid, pid);

    await press(page, "Disable");
    await entry(page, "s disabled").waitFor();
    await press(page, "Enable");
    await entry(page, "s ready").waitFor();
  },
);

story("a file that does not load is named", { failing: /reload/ }, async ({ daemon, page, open }) => {
  await open();
  await daemon.write(".config/toolmux/config.toml", "lisen = 1");

  await press(page, "Reload config");

  await see(page, /config\.toml.*lisen/s);
});
