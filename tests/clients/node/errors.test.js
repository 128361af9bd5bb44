import assert from "node:assert/strict";
import { test } from "node:test";

import OpenAI from "openai";

import { STYLES, everyWay, plain, script } from "./asking.js";
import { client } from "./stack.js";

const HELLO = script([{ text: "Hello." }]);

function rejects(asked, type, expected) {
  return assert.rejects(asked, { constructor: type, ...expected });
}

for (const style of STYLES) {
  test(`a wrong key says how to get the right one, ${style.name}`, async () => {
    const stranger = client.withOptions({ apiKey: "not-the-key" });

    const asked = style(stranger, { model: "chat/scripted", messages: HELLO });

    await rejects(asked, OpenAI.AuthenticationError, { message: /toolmux key/ });
  });

  test(`an unknown model is named, ${style.name}`, async () => {
    const asked = style(client, { model: "nonesuch", messages: HELLO });

    await rejects(asked, OpenAI.NotFoundError, { code: "model_not_found", message: /nonesuch/ });
  });
}

test("a dead upstream is named", async () => {
  const asked = plain(client, { model: "dead/scripted", messages: HELLO });

  await rejects(asked, OpenAI.InternalServerError, { status: 502, message: /dead/ });
});

test("a body over the limit names the setting", async () => {
  const messages = script([{ text: "x".repeat(100_000) }]);

  const asked = plain(client, { model: "chat/scripted", messages });

  await rejects(asked, OpenAI.APIError, { status: 413, message: /max_request_bytes/ });
});

everyWay("an upstream's refusal keeps its status and words", async (ask) => {
  const refused = (status) =>
    ask({ messages: script([{ refuse: { status, message: "Not today" } }]) });

  await rejects(refused(400), OpenAI.BadRequestError, { message: /Not today/ });
  await rejects(refused(429), OpenAI.RateLimitError, { message: /Not today/ });
});

everyWay("a refusal after a tool round is never a success", async (ask) => {
  const messages = script([
    { text: "Looking.", calls: [["mcp__everything__echo", { message: "hi" }]] },
    { refuse: { status: 400, message: "Too long now" } },
  ]);

  await assert.rejects(
    ask({ messages }),
    (error) => error instanceof OpenAI.APIError && error.message.includes("Too long now"),
  );
});
