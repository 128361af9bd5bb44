import assert from "node:assert/strict";

import { ASKING, press, see, story } from "./support/browser.js";
import { call, refuse, say } from "./support/model.js";

async function send(page, text) {
  await page.getByRole("combobox", { name: "Model or profile" }).waitFor();
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

const PROFILE = `${ASKING}[profiles.notes]\nmodel = "up/m"\nsystem_prompt = "Be brief."`;

story(
  "a profile is tried, with its call approved in place",
  { config: PROFILE },
  async ({ daemon, page, open }) => {
    daemon.model.steps = [
      call("mcp__s__echo", { zebra: "stripes" }),
      say("It has **stripes**."),
      say("Black."),
    ];
    await open("chat");
    await page.getByRole("combobox").selectOption("notes");

    await send(page, "What has a zebra?");
    await press(page, "Allow once");
    await see(page, "It has stripes.");
    await page.getByText("mcp__s__echo").first().click();
    await see(page.getByRole("log"), '"zebra": "stripes"');
    await see(page, "300 tokens");
    await send(page, "Of what colour?");
    await see(page, "Black.");

    const { messages } = daemon.model.requests.at(-1);
    assert.deepEqual(
      messages.map(({ role }) => role),
      ["system", "user", "assistant", "tool", "assistant", "user"],
    );
    await page.getByRole("link", { name: "Timeline" }).first().click();
    await see(page, "Waiting for approval");
  },
);

story(
  "a turn can be stopped, and an upstream's 401 signs nobody out",
  { failing: /completions/ },
  async ({ daemon, page, open }) => {
    daemon.model.steps = [call("mcp__s__act", { wait_for: "never" }), refuse(401, "Your key has run out.")];
    await open("chat");

    await send(page, "Wait.");
    await see(page, "running");
    await press(page, "Stop");
    await see(page, "cancelled");
    await send(page, "Again.");

    await see(page, "Your key has run out.");
    await page.reload();
    await see(page, "Try a model with your tools");
  },
);
