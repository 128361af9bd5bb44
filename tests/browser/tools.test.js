import assert from "node:assert/strict";

import { ASKING, press, see, story } from "./support/browser.js";

story("a tool is found and tried, by keyboard", { config: ASKING }, async ({ page, open }) => {
  await open("tools");
  await see(page, "s / write");

  await page.keyboard.press("/");
  await page.keyboard.type("repeats");
  await page.getByText("s / write").waitFor({ state: "detached" });
  await page.getByRole("button", { name: "s / echo ask" }).press("Enter");
  await see(page, "Waits for your approval");
  await page.getByLabel("zebra").fill('a "b"');
  await page.getByLabel("limit").fill("9007199254740993");
  await page.getByLabel("maybe").selectOption("false");
  await page.getByLabel("sizes").fill("[1.5]");
  await page.keyboard.press("Control+Enter");

  const result = page.getByRole("article").getByRole("status").locator("pre");
  assert.equal(
    await result.textContent(),
    '{\n  "zebra": "a \\"b\\"",\n  "limit": 9007199254740993,\n  "maybe": false,\n  "sizes": [\n    1.5\n  ]\n}',
  );
  await page.reload();
  await page.getByText("Input schema").click();
  await see(page, '"zebra": {');
});

const DENYING = `${ASKING}[[permissions.rules]]\ntool = "mcp__s__write"\ndecision = "deny"`;

story(
  "what cannot be called says why",
  { config: DENYING, failing: /call$/ },
  async ({ daemon, page, open }) => {
    await open("tools?server=s&tool=write");
    await see(page, "The rules deny this tool");

    const properties = { a: true, b: { $ref: "#/properties/b" }, c: { enum: 7, description: {} }, d: null };
    await daemon.define({ name: "odd", inputSchema: { type: "object", properties, required: 1 } });
    await page.getByText("s / odd").click();
    await press(page, "JSON");
    await page.getByLabel("Arguments as JSON").fill("[1]");
    await press(page, "Run");
    await see(page.getByRole("article").getByRole("status"), "its arguments cannot be used");
  },
);
