import assert from "node:assert/strict";

import { press, see, story } from "./support/browser.js";
import { KEY } from "./support/daemon.js";

const inside = (page) => page.getByRole("heading", { name: "Overview" }).waitFor();

story(
  "the link signs in once, and a reload or a second tab stays in",
  { failing: /session|admin/ },
  async ({ daemon, page }) => {
    const link = await daemon.run("ui");
    await page.goto(link);
    await inside(page);
    assert.equal(page.url(), `${daemon.url}/ui#/`);
    await page.reload();
    await inside(page);
    const other = await page.context().newPage();
    await other.goto(link);
    await see(other, "1 of 1 server available");

    await press(other, "Sign out");
    await see(page, "Owner key");
    await page.goto(link);
    await see(page, "That link has expired, or has been used already.");
  },
);

story("the key signs in and is not kept", { config: "", failing: /session/ }, async ({ daemon, page }) => {
  await page.goto(`${daemon.url}/ui`);
  await page.getByLabel("Owner key").fill("wrong");
  await press(page, "Sign in");
  await see(page, "That is not the key that toolmux key prints.");

  await page.getByLabel("Owner key").fill(KEY);
  await page.keyboard.press("Enter");
  await see(page, "None yet. Run toolmux import or toolmux add.");

  const { cookies, origins } = await page.context().storageState();
  assert.deepEqual(cookies, []);
  assert.ok(!JSON.stringify([origins, page.url()]).includes(KEY));
});

story(
  "a daemon that goes away is missed, and one that is back asks again",
  { failing: /admin/ },
  async ({ daemon, page, open }) => {
    await open();
    await inside(page);

    await daemon.stop();
    await see(page, "toolmux does not answer. Start it with toolmux serve");
    await daemon.serve();

    await see(page, "Your session has ended");
  },
);
