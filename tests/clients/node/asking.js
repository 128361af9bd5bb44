// The SDK's three ways to ask, each reduced to the same reply.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, test } from "node:test";

import { client } from "./stack.js";

export const MODELS = ["anthropic/scripted", "chat/scripted", "responses/scripted"];
export const STYLES = [plain, streamed, accumulated];

/** Runs `body(ask)` in each of the SDK's styles, over each upstream dialect. */
export function everyWay(name, body, sdk = client) {
  describe(name, () => {
    for (const model of MODELS) {
      for (const style of STYLES) {
        const ask = (request) => style(sdk, { model, ...request });
        test(`${style.name}, ${model}`, () => body(ask));
      }
    }
  });
}

/** Messages that make the scripted model play `rounds`: see ../fixture/script.py. */
export function script(rounds, id = randomUUID()) {
  return [{ role: "user", content: JSON.stringify({ id, rounds }) }];
}

export function outcomes(reply) {
  return reply.toolmux.calls.map((call) => [call.name, call.status]);
}

export async function plain(sdk, request) {
  const completion = await sdk.chat.completions.create(request);
  assert.equal(completion.object, "chat.completion");
  return fromCompletion(completion);
}

async function streamed(sdk, request) {
  const options = { stream: true, stream_options: { include_usage: true } };
  const chunks = [];
  for await (const chunk of await sdk.chat.completions.create({ ...request, ...options })) {
    assert.equal(chunk.object, "chat.completion.chunk");
    chunks.push(chunk);
  }
  assert.equal(new Set(chunks.map((chunk) => `${chunk.id} ${chunk.created}`)).size, 1);
  const last = chunks.pop();
  assert.deepEqual(last.choices, []);

  const choices = chunks.map((chunk) => chunk.choices[0]);
  const roles = choices.flatMap((choice) => choice.delta.role ?? []);
  assert.deepEqual(roles, ["assistant"]);
  const finishes = choices.filter((choice) => choice.finish_reason);
  assert.deepEqual(finishes, [choices.at(-1)]);
  const toolCalls = [];
  for (const piece of choices.flatMap((choice) => choice.delta.tool_calls ?? [])) {
    if (piece.id) {
      assert.equal(piece.index, toolCalls.length);
      toolCalls.push(toolCall(piece.id, piece.function.name, ""));
    }
    toolCalls[piece.index].function.arguments += piece.function.arguments ?? "";
  }
  return {
    text: choices.map((choice) => choice.delta.content ?? "").join(""),
    finishReason: finishes[0].finish_reason,
    toolCalls,
    tokens: tokens(last.usage),
    toolmux: chunks.at(-1).toolmux,
  };
}

async function accumulated(sdk, request) {
  const stream = sdk.chat.completions.stream({
    ...request,
    stream_options: { include_usage: true },
  });
  return fromCompletion(await stream.finalChatCompletion());
}

function fromCompletion({ choices, usage, toolmux }) {
  assert.equal(choices.length, 1);
  const [{ message, finish_reason: finishReason }] = choices;
  assert.equal(message.role, "assistant");
  const toolCalls = (message.tool_calls ?? []).map((call) =>
    toolCall(call.id, call.function.name, call.function.arguments),
  );
  return { text: message.content ?? "", finishReason, toolCalls, tokens: tokens(usage), toolmux };
}

function toolCall(id, name, args) {
  return { id, type: "function", function: { name, arguments: args } };
}

function tokens(usage) {
  return [usage.prompt_tokens, usage.completion_tokens, usage.total_tokens];
}
