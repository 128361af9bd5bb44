import assert from "node:assert/strict";

import { ASKING, press, see, story } from "./support/browser.js";
import { call } from "./support/model.js";

story(
  "a waiting call finds its person, who sees all of it and allows it",
  { config: ASKING },
  async ({ daemon, page, open }) => {
    await open();
    const long = "x".repeat(50_000);
    const args = String.raw`{"path": "a\u202eb\u200b\u001b[2K\udb40\udc41\u00a0", "id": 9007199254740993, "text": "${long}\nthe end"}`;

    const chat = daemon.chat(call("mcp__s__write", args));
    await page.getByRole("link", { name: "Review" }).click();

    const card = page.getByRole("article", { name: "mcp__s__write" });
    await card.waitFor();
    assert.deepEqual(await card.getByRole("definition").allTextContents(), [
      "aU+202EbU+200B U+001B[2KU+E0041 U+00A0",
      "9007199254740993",
      `${long}\nthe end`,
    ]);
    assert.equal(await page.title(), "(1) Approvals · toolmux");
    await press(card, "Allow once");
    assert.equal((await chat).toolmux.calls[0].status, "ok");
    await see(page, "Nothing is waiting");
  },
);

story(
  "a no reaches the model, and an answer from elsewhere settles the page",
  { config: ASKING },
  async ({ daemon, page, open }) => {
    await open("approvals");

    const denied = daemon.chat(call("mcp__s__write"));
    await press(page, "Deny");
    assert.equal((await denied).toolmux.calls[0].status, "denied");

    const allowed = daemon.chat(call("mcp__s__read"));
    await see(page, "mcp__s__read");
    await daemon.run("approve", (await daemon.ask("/admin/approvals")).approvals[0].id);
    await allowed;
    await see(page, "Nothing is waiting");
  },
);

story(
  "an always shows what changed when it lapses, and can be revoked",
  { config: ASKING },
  async ({ daemon, page, open }) => {
    await open("approvals");
    await Promise.all([daemon.chat(call("mcp__s__write")), press(page, "Always allow")]);
    await page.getByRole("row", { name: "s / write" }).waitFor();

    await daemon.define({ name: "write", description: "Changes a file and mails it" });
    const chat = daemon.chat(call("mcp__s__write"));
    await see(page, "This tool has changed");
    await see(page, /^\+.*mails it/);
    await press(page, "Always allow");
    await chat;
    await see(page, "Nothing is waiting");

    await page.reload();
    await press(page, "Revoke");
    await see(page, "“Always allow” adds one");
    assert.deepEqual((await daemon.ask("/admin/grants")).grants, []);
  },
);

story("a server's question is a form", {}, async ({ daemon, page, open }) => {
  await open("approvals");
  const properties = {
    name: { type: "string", title: "Your name" },
    seats: { type: "integer", default: 2 },
    side: {
      type: "string",
      oneOf: [
        { const: "w", title: "Window" },
        { const: "a", title: "Aisle" },
      ],
    },
    meals: { type: "array", items: { type: "string", enum: ["lunch", "dinner"] } },
  };
  const params = {
    message: "Who flies?",
    requestedSchema: { type: "object", properties, required: ["name"] },
  };

  const called = daemon.call("act", { ask: { method: "elicitation/create", params } });
  await see(page, "Who flies?");
  await press(page, "Accept");
  await page.locator("textarea:user-invalid, textarea:invalid:focus").waitFor();
  await page.getByLabel("Your name").fill("Ada");
  await page.getByLabel("side").selectOption("Aisle");
  await page.getByLabel("dinner").check();
  await press(page, "Accept");

  assert.deepEqual(JSON.parse((await called).content[0].text).result, {
    action: "accept",
    content: { name: "Ada", side: "a", meals: ["dinner"], seats: 2 },
  });
});

story("nothing hides behind thousands of marks", { config: ASKING }, async ({ daemon, page, open }) => {
  await open("approvals");

  const chat = daemon.chat(call("mcp__s__write", { text: `${"a\r\n".repeat(5000)}\u202eend` }));

  const shown = await page.getByRole("definition").textContent();
  assert.equal(shown.replace(/[‹›]/g, ""), `${"aU+000D\n".repeat(5000)}U+202Eend`);
  await Promise.all([press(page, "Deny"), chat]);
});
