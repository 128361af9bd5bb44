import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";

import { MODELS, everyWay, outcomes, script } from "./asking.js";
import { client, notePath, release } from "./stack.js";

const READ = "mcp__files__read_text_file";
const SUM = "mcp__everything__get-sum";
const ECHO = "mcp__everything__echo";
const CONVERT = "mcp__time__convert_time";
const NOON_IN_TOKYO = { source_timezone: "UTC", time: "12:00", target_timezone: "Asia/Tokyo" };
const REPORT = { text: "$results" };
const WEATHER = {
  type: "function",
  function: {
    name: "weather",
    parameters: { type: "object", properties: { city: { type: "string" } } },
  },
};

async function note(text) {
  const path = await notePath("note.txt");
  await writeFile(path, text);
  return path;
}

test("models are listed under their upstreams", async () => {
  const { data } = await client.models.list();

  assert.deepEqual(data.map((model) => model.id).sort(), MODELS);
});

everyWay("an answer without calls has no summary", async (ask) => {
  const reply = await ask({ messages: script([{ text: "Just words." }]) });

  assert.deepEqual(reply, {
    text: "Just words.",
    finishReason: "stop",
    toolCalls: [],
    tokens: [100, 10, 110],
    toolmux: undefined,
  });
});

everyWay("the model reads a file", async (ask) => {
  const text = 'Buy "crème" 🥛\n\tand a \\ too';
  const path = await note(text);

  const reply = await ask({
    messages: script([{ calls: [[READ, { path }]] }, { text: "It says: $results" }]),
  });

  assert.equal(reply.text, `It says: ${text}`);
  assert.equal(reply.finishReason, "stop");
  assert.deepEqual(reply.toolCalls, []);
  const [{ elapsed_ms: elapsed, ...call }] = reply.toolmux.calls;
  assert.ok(elapsed >= 0);
  assert.deepEqual(call, {
    id: "call_1_0",
    name: READ,
    server: "files",
    tool: "read_text_file",
    arguments: { path },
    status: "ok",
    result_bytes: Buffer.byteLength(text),
    result_preview: text,
  });
});

everyWay("one round calls three servers", async (ask) => {
  const calls = [
    [SUM, { a: 2, b: 40 }],
    [READ, { path: await note("alpha") }],
    [CONVERT, NOON_IN_TOKYO],
  ];

  const reply = await ask({ messages: script([{ calls }, REPORT]) });

  const [sum, text, time] = reply.text.split(" | ");
  assert.equal(sum, "The sum of 2 and 40 is 42.");
  assert.equal(text, "alpha");
  assert.match(JSON.parse(time).target.datetime, /T21:00:00\+09:00$/);
  assert.deepEqual(
    outcomes(reply),
    calls.map(([name]) => [name, "ok"]),
  );
});

everyWay("rounds build on each other and their usage adds up", async (ask) => {
  const pointer = await note(await note("swordfish"));

  const reply = await ask({
    messages: script([
      { text: "Looking.", calls: [[READ, { path: pointer }]] },
      { calls: [[READ, { path: "$results" }]] },
      { text: "Found it.", calls: [[ECHO, { message: "$results" }]] },
      REPORT,
    ]),
  });

  assert.equal(reply.text, "Looking.\n\nFound it.\n\nEcho: swordfish");
  assert.deepEqual(reply.tokens, [1000, 100, 1100]);
});

everyWay("a failed call is a result for the model", async (ask) => {
  const path = await notePath("absent.txt");

  const reply = await ask({ messages: script([{ calls: [[READ, { path }]] }, REPORT]) });

  assert.match(reply.text, /ENOENT/);
  assert.deepEqual(outcomes(reply), [[READ, "error"]]);
});

everyWay("the client's own tools are passed back, and its results continue the loop", async (ask) => {
  const skies = { Oslo: "snow", Zürich: "fog" };
  const messages = script([
    { calls: Object.keys(skies).map((city) => ["weather", { city }]) },
    { calls: [[ECHO, { message: "$results" }]] },
    REPORT,
  ]);

  const { finishReason, toolCalls } = await ask({ messages, tools: [WEATHER] });
  assert.equal(finishReason, "tool_calls");
  messages.push({ role: "assistant", tool_calls: toolCalls });
  for (const call of toolCalls) {
    const content = skies[JSON.parse(call.function.arguments).city];
    messages.push({ role: "tool", tool_call_id: call.id, content });
  }
  const reply = await ask({ messages, tools: [WEATHER] });

  assert.equal(reply.text, "Echo: snow | fog");
});

everyWay("a mixed round shows the client only its own call", async (ask) => {
  const calls = [
    [SUM, { a: 1, b: 2 }],
    ["weather", { city: "Oslo" }],
  ];

  const reply = await ask({ messages: script([{ calls }]), tools: [WEATHER] });

  assert.equal(reply.finishReason, "tool_calls");
  assert.deepEqual(
    reply.toolCalls.map((call) => call.function.name),
    ["weather"],
  );
});

for (const model of MODELS) {
  test(`text arrives while the model is still writing, ${model}`, async () => {
    const id = randomUUID();
    const rounds = [{ calls: [[ECHO, { message: "hi" }]] }, { text: "Early late", hold: true }];
    const stream = client.chat.completions.stream({ model, messages: script(rounds, id) });

    assert.equal(await stream.emitted("content"), "Early ");
    await release(id);
    assert.equal(await stream.finalContent(), "Early late");
  });
}
