import assert from "node:assert/strict";

import { press, see, story } from "./support/browser.js";
import { call } from "./support/model.js";

story("a request is read as a timeline while it runs", {}, async ({ daemon, page, open }) => {
  await open("requests");
  await see(page, "No requests yet");

  const result = { content: [{ type: "text", text: "forty-two" }] };
  const chat = daemon.chat(call("mcp__s__read", { wait_for: "go", result }));
  await page.getByRole("row", { name: "running" }).getByRole("link").click();
  const step = page.locator("details", { hasText: "s / read" });
  await see(step, "running");
  await step.locator("summary").click();
  await see(step, '"wait_for": "go"');
  await daemon.write("go");
  await chat;

  await see(step, /^forty-two$/);
  await see(page, /^Input tokens240$/);
  assert.deepEqual(await page.locator("summary .name").allTextContents(), ["up/m", "s / read", "up/m"]);
  await see(page, "120 tokens in, 30 out");
});

story("the overview counts and charts calls, errors and tokens", {}, async ({ daemon, page, open }) => {
  await daemon.chat(call("mcp__s__echo"), call("mcp__s__echo", { result: { content: [], isError: true } }));
  await open("?window=30d");

  await see(page, /^Tool calls21 failed \(50%\)$/);
  await see(page, /^Tokens450/);
  await page.getByRole("row", { name: "s / echo 2 1" }).waitFor();
  const chart = page.getByRole("group", { name: /^Tokens/ });
  await chart.focus();
  await see(chart, /input360Output90$/);
  await page.keyboard.press("ArrowLeft");
  await see(chart, /input0Output0$/);
});

story(
  "the audit log is filtered and paged, and leads to the timeline",
  {},
  async ({ daemon, page, open }) => {
    await daemon.chat(call("mcp__s__write", { result: { content: [], isError: true } }));
    await Promise.all(Array.from({ length: 50 }, (_, limit) => daemon.call("echo", { limit })));
    await open("calls");

    await press(page, "Older");
    await see(page, "s / write");
    await page.getByLabel("Filter by status").selectOption("denied");
    await see(page, "Nothing matches");
    await page.getByLabel("Filter by status").selectOption("error");
    await page.getByText("s / write").click();
    await see(page, "New calls are held back");
    await page.getByRole("link", { name: "Open its timeline" }).click();
    await see(page, "120 tokens in");
  },
);
