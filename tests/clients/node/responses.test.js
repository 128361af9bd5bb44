// `/v1/responses`, through the OpenAI SDK and through the Vercel AI SDK, which uses it by default.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { describe, test } from "node:test";

import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

import { MODELS, script } from "./asking.js";
import { client, notePath } from "./stack.js";

const ECHO = "mcp__everything__echo";
const SUM = "mcp__everything__get-sum";
const WRITE = "mcp__files__write_file";
const REPORT = { text: "$results" };

const provider = createOpenAI({ baseURL: client.baseURL, apiKey: client.apiKey });

const OPENAI_STYLES = {
  plain: (request) => client.responses.create(request),
  streamed: (request) => client.responses.stream(request).finalResponse(),
};

const VERCEL_STYLES = {
  async plain(request) {
    const { text, response } = await generateText(request);
    return { text, messages: response.messages };
  },
  async streamed(request) {
    const result = streamText(request);
    for await (const part of result.fullStream) {
      assert.ifError(part.error);
    }
    return { text: await result.text, messages: (await result.response).messages };
  },
};

function inEach(styles, name, body) {
  describe(name, () => {
    for (const model of MODELS) {
      for (const [style, ask] of Object.entries(styles)) {
        test(`${style}, ${model}`, () => body(ask, model));
      }
    }
  });
}

inEach(OPENAI_STYLES, "a call waits for the client's approval", async (ask, model) => {
  const path = await notePath("new.txt");
  const tools = [{ type: "mcp", server_label: "files" }];
  const input = script([{ calls: [[WRITE, { path, content: "hello" }]] }, REPORT]);

  const asked = await ask({ model, tools, input });
  const question = asked.output.at(-1);
  assert.equal(question.type, "mcp_approval_request");
  assert.ok(!existsSync(path));
  const { output } = await ask({
    model,
    tools,
    previous_response_id: asked.id,
    input: [{ type: "mcp_approval_response", approval_request_id: question.id, approve: true }],
  });

  const [call, message] = output;
  assert.equal(call.approval_request_id, question.id);
  assert.equal(message.content[0].text, call.output);
  assert.equal(await readFile(path, "utf8"), "hello");
});

for (const store of [true, false]) {
  const name = `the Vercel SDK mixes its tools with ours, and the next turn has both, store ${store}`;
  inEach(VERCEL_STYLES, name, async (ask, model) => {
    const weather = tool({
      inputSchema: z.object({ city: z.string() }),
      strict: false,
      execute: ({ city }) => `snow in ${city}`,
    });
    const terms = {
      model: provider(model),
      tools: { weather },
      stopWhen: stepCountIs(3),
      providerOptions: { openai: { store } },
      maxRetries: 0,
    };
    const mixed = [
      [SUM, { a: 1, b: 2 }],
      ["weather", { city: "Oslo" }],
    ];
    const question = script([
      { text: "Looking.", calls: mixed },
      { calls: [[ECHO, { message: "$results" }]] },
      REPORT,
    ]);
    const both = "The sum of 1 and 2 is 3. | snow in Oslo";

    const first = await ask({ ...terms, messages: question });
    const messages = [...question, ...first.messages, ...script([{ text: "$earlier" }])];
    const second = await ask({ ...terms, messages });

    assert.equal(first.text, `Echo: ${both}`);
    assert.equal(second.text, `${both} | Echo: ${both}`);
  });
}
