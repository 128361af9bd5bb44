// One browser for all tests. Each gets its own daemon and profile, and fails on any complaint in the console.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Daemon, server } from "./daemon.js";

/** Only ever reached by a test that is failing. */
const PATIENCE_MS = 30_000;

export const ASKING = server("s");
export const TRUSTING = `features.auto_approve_tools = true\n${ASKING}`;

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
after(() => browser.close());

/**
 * A test whose body gets the `daemon`, a `page`, and `open`, which signs in and goes to a view.
 * The browser logs every request that fails, so `failing` says which ones the test means to.
 */
export function story(name, { config = TRUSTING, failing = /^$/, ...device }, body) {
  test(name, async (context) => {
    const daemon = await Daemon.start(config);
    const profile = await browser.newContext({ locale: "en-GB", ...device });
    context.after(() => profile.close().then(() => daemon.remove()));
    profile.setDefaultTimeout(PATIENCE_MS);

    const complaints = [];
    profile.on("weberror", (error) => complaints.push(error.error().stack));
    profile.on("console", (message) => {
      const isMeant =
        message.text().startsWith("Failed to load resource") && failing.test(message.location().url);
      if (["error", "warning"].includes(message.type()) && !isMeant) complaints.push(message.text());
    });
    profile.on("request", (request) => {
      if (new URL(request.url()).port !== new URL(daemon.url).port)
        complaints.push(`fetched ${request.url()}`);
    });

    const page = await profile.newPage();
    const open = async (view = "") => {
      await page.goto(await daemon.run("ui"));
      await page.getByText("live", { exact: true }).waitFor({ state: "attached" });
      await page.goto(`${daemon.url}/ui#/${view}`);
    };
    try {
      await body({ daemon, page, open });
    } finally {
      assert.deepEqual(complaints, []);
    }
  });
}

/** Waits until `text` can be seen in `place`. */
export function see(place, text) {
  return place.getByText(text).filter({ visible: true }).first().waitFor();
}

export function press(place, name) {
  return place.getByRole("button", { name, exact: true }).click();
}
