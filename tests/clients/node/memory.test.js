import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { describe, test } from "node:test";

import { generateText, stepCountIs, streamText, tool } from "ai";
import { createOpenAI } from "@ai-sdk/openai";
import { z } from "zod";

import { MODELS, STYLES, everyWay, plain, script } from "./asking.js";
import { PATIENCE_MS, client, command, notePath, restart } from "./stack.js";
import { mixing, newSecret, newTally, reading, recalling } from "./stories.js";

const WEATHER = {
  type: "function",
  function: {
    name: "weather",
    parameters: { type: "object", properties: { city: { type: "string" } } },
  },
};

const webui = client.withOptions({
  apiKey: await command("key", "add", "webui", "--approvals", "chat"),
});

/** Sends back only what it was shown, as chat clients do. */
function newChat(ask, options = {}) {
  const messages = [];
  async function say(added) {
    messages.push(...added);
    const reply = await ask({ messages, ...options });
    const calls = reply.toolCalls.length > 0 ? { tool_calls: reply.toolCalls } : {};
    messages.push({ role: "assistant", content: reply.text, ...calls });
    return reply;
  }
  return { messages, say };
}

test("turn three gets the result of turn one after a restart", async () => {
  // All the chats share one restart, which is the slow part.
  const chats = [];
  for (const model of MODELS) {
    for (const style of STYLES) {
      const { say } = newChat((request) => style(client, request), { model });
      const secret = await newSecret();
      assert.equal((await say(reading(secret))).text, "Looking.\n\nI have read it.");
      rmSync(secret.path);
      await say(script([{ text: "You are welcome." }]));
      chats.push({ say, secret });
    }
  }

  await restart();

  for (const { say, secret } of chats) {
    assert.equal((await say(recalling())).text, `It said: ${secret.text}`);
  }
});

everyWay("a mixed round is joined", async (ask) => {
  const { say } = newChat(ask, { tools: [WEATHER] });
  const [secret, tally] = [await newSecret(), await newTally()];

  const { finishReason, toolCalls } = await say(mixing(secret, tally));
  assert.equal(finishReason, "tool_calls");
  assert.deepEqual(
    toolCalls.map((call) => call.function.name),
    ["weather"],
  );

  const { text } = await say([{ role: "tool", tool_call_id: toolCalls[0].id, content: "Sleet" }]);
  assert.ok(text.startsWith(`${secret.text} | Sleet | \`\`\`diff`), text);
  assert.equal((await say(recalling())).text, `It said: ${text}`);
  assert.equal(tally.marks(), 1);
});

for (const model of MODELS) {
  test(`a retry after a silent model repeats no call, ${model}`, async () => {
    const impatient = client.withOptions({ timeout: 1500, maxRetries: 3 });
    const tally = await newTally();
    const messages = script([{ calls: [tally.add] }, { stall: true, text: "$results" }]);

    assert.match((await plain(impatient, { model, messages })).text, /\+\|end/);
    assert.equal(tally.marks(), 1);

    // The same request, sent on purpose, is a new one.
    await plain(impatient, { model, messages });
    assert.equal(tally.marks(), 2);
  });
}

everyWay(
  "a yes in the chat runs the call once",
  async (ask) => {
    const { messages, say } = newChat(ask);
    const [path, content] = [await notePath("new.txt"), randomUUID()];
    const write = ["mcp__files__write_file", { path, content }];

    const question = await say(script([{ calls: [write] }, { text: "$results" }]));
    for (const shown of [write[0], path, content]) assert.ok(question.text.includes(shown), shown);
    assert.ok(!existsSync(path));

    const answer = await say([{ role: "user", content: "yes" }]);
    assert.equal(answer.text, `Successfully wrote to ${path}`);
    assert.equal(readFileSync(path, "utf8"), content);

    rmSync(path);
    messages.pop();
    const regenerated = await say([]);
    assert.equal(regenerated.text, answer.text);
    assert.ok(!existsSync(path));
  },
  webui,
);

describe("the Vercel AI SDK", () => {
  const provider = createOpenAI({ baseURL: client.baseURL, apiKey: client.apiKey });

  /** Keeps the SDK's own response messages as the history. */
  function newSdkChat(generate, model, options = {}) {
    const messages = [];
    return async (added) => {
      messages.push(...added);
      const settings = { maxRetries: 0, timeout: PATIENCE_MS, ...options };
      const result = await generate({ model: provider.chat(model), messages, ...settings });
      messages.push(...(await result.response).messages);
      return result.text;
    };
  }

  for (const model of MODELS) {
    for (const generate of [generateText, streamText]) {
      test(`turn three gets the result of turn one: ${generate.name}, ${model}`, async () => {
        const [say, secret] = [newSdkChat(generate, model), await newSecret()];

        assert.equal(await say(reading(secret)), "Looking.\n\nI have read it.");
        rmSync(secret.path);
        await say(script([{ text: "You are welcome." }]));

        assert.equal(await say(recalling()), `It said: ${secret.text}`);
      });

      test(`a mixed round is joined: ${generate.name}, ${model}`, async () => {
        const weather = tool({
          inputSchema: z.object({ city: z.string() }),
          execute: ({ city }) => `Sleet in ${city}`,
        });
        const say = newSdkChat(generate, model, { tools: { weather }, stopWhen: stepCountIs(2) });
        const [secret, tally] = [await newSecret(), await newTally()];

        const text = await say(mixing(secret, tally));

        assert.ok(text.startsWith(`${secret.text} | Sleet in Oslo | \`\`\`diff`), text);
        assert.equal(await say(recalling()), `It said: ${text}`);
        assert.equal(tally.marks(), 1);
      });
    }
  }
});
