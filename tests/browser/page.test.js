// What holds for every view.

import assert from "node:assert/strict";

import { ASKING, press, see, story } from "./support/browser.js";
import { call, say } from "./support/model.js";

const markup = (where) => `<img src=x onerror="document.title=1"><i>${where}</i>`;

story("HTML from a server or a model stays text", { config: ASKING }, async ({ daemon, page, open }) => {
  const staysText = async (...texts) => {
    for (const text of texts) await see(page.getByRole("main"), markup(text));
    assert.equal(await page.locator("i, img[src=x]").count(), 0);
  };
  const properties = { [markup("field")]: { type: "string", description: markup("hint") } };
  await daemon.define({
    name: markup("name"),
    description: markup("description"),
    inputSchema: { properties },
  });
  const { name } = (await daemon.ask("/admin/tools")).tools.find(({ tool }) => tool === markup("name"));
  const args = { stderr: markup("stderr"), result: { content: [{ type: "text", text: markup("result") }] } };

  await open("tools");
  await page.getByRole("button", { name: markup("name") }).click();
  await staysText("name", "description", "field", "hint");
  await press(page, "JSON");
  await page.getByLabel("Arguments as JSON").fill(JSON.stringify(args));
  await press(page, "Run");
  await staysText("result");

  await page.goto(`${daemon.url}/ui#/servers/s`);
  await staysText("stderr");

  await page.goto(`${daemon.url}/ui#/chat`);
  daemon.model.steps = [call(name, args), say(markup("answer"))];
  await page.getByRole("combobox").waitFor();
  await page.getByLabel("Message").fill(markup("question"));
  await press(page, "Send");
  await staysText("question", "stderr");
  await press(page, "Always allow");
  await staysText("answer");

  await page.getByRole("link", { name: "Timeline" }).click();
  await page.getByText(markup("name")).click();
  await staysText("name", "result");

  for (const [view, sign] of [
    ["calls", "Every tool call"],
    ["approvals", "Standing grants"],
    ["", "Most used tools"],
  ]) {
    await page.goto(`${daemon.url}/ui#/${view}`);
    await see(page, sign);
    await staysText("name");
  }
});

story(
  "no view is wider than a phone",
  { viewport: { width: 360, height: 740 }, isMobile: true },
  async ({ daemon, page, open }) => {
    const long = "long".repeat(40);
    await daemon.define({ name: long, description: long });
    const { name } = (await daemon.ask("/admin/tools")).tools.find(({ tool }) => tool === long);
    await daemon.chat(call(name, { stderr: long }));
    await open();
    const fits = async (sign) => {
      await see(page, sign);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, sign);
    };

    const signs = {
      Overview: long,
      Approvals: "Standing grants",
      Calls: long,
      Tools: long,
      Chat: "Try a model",
      "s ready": long,
      Requests: "up/m",
    };
    for (const [view, sign] of Object.entries(signs)) {
      await press(page, "Menu");
      await page
        .getByRole("complementary")
        .getByRole("link", { name: new RegExp(`^${view}`) })
        .click();
      await page.getByRole("heading", { level: 1, name: view.split(" ")[0], exact: true }).waitFor();
      await fits(sign);
    }
    await page.getByRole("link", { name: "up/m" }).click();
    await fits(long);
    await page.goto(`${daemon.url}/docs`);
    await fits("API reference");
  },
);

story(
  "the theme follows the system until one is chosen",
  { config: "", colorScheme: "dark" },
  async ({ page, open }) => {
    const isDark = () =>
      page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
    await open();
    assert.equal(await isDark(), true);

    await press(page, "Theme: system");
    await page.reload();

    await page.getByRole("button", { name: "Theme: light" }).waitFor();
    assert.equal(await isDark(), false);
  },
);

story(
  "a hidden tab asks for nothing, yet tells of a waiting call",
  { config: ASKING },
  async ({ daemon, page, open }) => {
    // A headless page is never hidden for real.
    const setHidden = (value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    };
    await open("calls");
    await see(page, "No calls yet");
    await page.evaluate(setHidden, true);
    await page.evaluate(() => {
      const { fetch } = window;
      window.asked = [];
      window.fetch = (url, options) => window.asked.push(url) && fetch(url, options);
    });

    await daemon.call("echo", {});
    await daemon.ask("/admin/servers/s/restart", {});
    const chat = daemon.chat(call("mcp__s__write"));
    await page.waitForFunction(() => document.title.startsWith("(1)"));
    assert.deepEqual(await page.evaluate(() => window.asked), []);

    await page.evaluate(setHidden, false);
    await see(page, "s / echo");
    await page.getByRole("link", { name: "Review" }).click();
    await Promise.all([press(page, "Deny"), chat]);
  },
);
