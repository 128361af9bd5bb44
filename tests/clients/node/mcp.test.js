// The official MCP SDK, in both eras, against `/mcp`, `toolmux mcp` and `toolmux mcp --ask`.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import path from "node:path";
import { describe, test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as FirstClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as FirstStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as FirstHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";

import { admin, notePath, client as openai } from "./stack.js";
import { newSecret, reading, recalling } from "./stories.js";

const IDENTITY = { name: "toolmux-tests", version: "1.0.0" };
const capabilities = { elicitation: {}, sampling: {} };
const home = path.resolve(await notePath("."), "../..");

// Version 1 of the SDK, which most clients have, speaks 2025-11-25. Version 2 is held to 2026-07-28.
const SDKS = {
  "SDK 1": {
    newClient: () => new FirstClient(IDENTITY, { capabilities }),
    Http: FirstHttp,
    Stdio: FirstStdio,
    elicitation: ElicitRequestSchema,
    sampling: CreateMessageRequestSchema,
    call: (client, params, options) => client.callTool(params, undefined, options),
  },
  "SDK 2": {
    newClient: () =>
      new Client(IDENTITY, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    Http: StreamableHTTPClientTransport,
    Stdio: StdioClientTransport,
    elicitation: "elicitation/create",
    sampling: "sampling/createMessage",
    call: (client, params, options) => client.callTool(params, options),
  },
};

function overHttp(sdk) {
  const requestInit = { headers: { authorization: `Bearer ${openai.apiKey}` } };
  return new sdk.Http(new URL("/mcp", openai.baseURL), { requestInit });
}

/** With the daemon's folders and no address or key, as on the owner's own machine. */
function overStdio(sdk, ...flags) {
  const env = {
    HOME: home,
    XDG_CONFIG_HOME: path.join(home, "config"),
    XDG_STATE_HOME: path.join(home, "state"),
    XDG_RUNTIME_DIR: path.join(home, "run"),
    TOOLMUX_MODEL: "chat/scripted",
  };
  const command = path.resolve(process.env.TOOLMUX_BIN);
  return new sdk.Stdio({ command, args: ["mcp", ...flags], env, cwd: home });
}

async function connect(t, sdk, transport) {
  const client = sdk.newClient();
  t.after(() => client.close());
  await client.connect(transport);
  const call = (name, args, options) => sdk.call(client, { name, arguments: args }, options);
  return { client, call };
}

function textOf(result) {
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content.map((block) => block.text).join("");
}

const names = (items) => items.map((item) => item.name).sort();

function endpointTests(sdk, transport) {
  test("the tools of every server are listed and called", async (t) => {
    const { client, call } = await connect(t, sdk, transport(sdk));
    const secret = await newSecret();

    assert.deepEqual(names((await client.listTools()).tools), names((await admin("tools")).tools));
    const read = await call(...secret.read);
    assert.equal(textOf(read), secret.text);
    assert.deepEqual(read.structuredContent, { content: secret.text });
    await assert.rejects(call("mcp__files__levitate", {}), { code: -32602 });
  });

  test("resources and prompts are found, read and completed", async (t) => {
    const { client } = await connect(t, sdk, transport(sdk));

    const [{ uri }] = (await client.listResources()).resources;
    assert.match((await client.readResource({ uri })).contents[0].text, /Everything Server/);

    const prompts = names((await client.listPrompts()).prompts);
    const prompt = (ending) => prompts.find((name) => name.endsWith(ending));
    const weather = { name: prompt("args-prompt"), arguments: { city: "Oslo" } };
    const { messages } = await client.getPrompt(weather);
    assert.equal(messages[0].content.text, "What's weather in Oslo?");

    const ref = { type: "ref/prompt", name: prompt("completable-prompt") };
    const argument = { name: "department", value: "E" };
    assert.deepEqual((await client.complete({ ref, argument })).completion.values, ["Engineering"]);
  });

  test("progress arrives while a call runs, and the call can be cancelled", async (t) => {
    const { call } = await connect(t, sdk, transport(sdk));
    const [seen, cancel] = [[], new AbortController()];
    const onprogress = ({ progress, total }) => {
      if (seen.push([progress, total]) === 2) cancel.abort("seen enough");
    };

    const long = ["mcp__everything__trigger-long-running-operation", { duration: 2, steps: 40 }];
    await assert.rejects(call(...long, { onprogress, signal: cancel.signal }), /seen enough/);

    assert.deepEqual(seen.slice(0, 2).flat(), [1, 40, 2, 40]);
    assert.equal(textOf(await call("mcp__everything__echo", { message: "on" })), "Echo: on");
  });

  test("a server's questions reach the caller", async (t) => {
    const { client, call } = await connect(t, sdk, transport(sdk));
    const [name, reply] = [randomUUID(), randomUUID()];
    client.setRequestHandler(sdk.elicitation, () => ({ action: "accept", content: { name } }));
    client.setRequestHandler(sdk.sampling, ({ params }) => ({
      role: "assistant",
      model: "the client's",
      content: { type: "text", text: `${params.messages[0].content.text} ${reply}` },
    }));

    const form = await call("mcp__everything__trigger-elicitation-request", {});
    assert.match(textOf(form), new RegExp(`Name: ${name}`));
    const sampled = await call("mcp__everything__trigger-sampling-request", { prompt: "Hi" });
    assert.match(textOf(sampled), new RegExp(`Hi ${reply}`));
  });
}

for (const [label, sdk] of Object.entries(SDKS)) {
  describe(`${label} and /mcp`, () => endpointTests(sdk, overHttp));
  describe(`${label} and toolmux mcp`, () => endpointTests(sdk, overStdio));

  test(`${label} and toolmux mcp --ask: a question and a follow-up`, async (t) => {
    const { client, call } = await connect(t, sdk, overStdio(sdk, "--ask"));
    const ask = ([message], rest) => call("ask_toolmux", { question: message.content, ...rest });
    const secret = await newSecret();
    assert.deepEqual(names((await client.listTools()).tools), ["ask_toolmux"]);

    const first = await ask(reading(secret));
    const { conversationId, messageId, tokenUsage, turnState } = first.structuredContent;
    assert.match(textOf(first), /I have read it\.$/);
    assert.deepEqual(tokenUsage, { input: 300, output: 30, total: 330 });
    assert.equal(turnState, "idle");

    const followUp = await ask(recalling(), { conversationId });
    assert.equal(textOf(followUp), `It said: ${secret.text}`);
    assert.equal(followUp.structuredContent.conversationId, conversationId);
    assert.notEqual(followUp.structuredContent.messageId, messageId);

    assert.ok((await ask(recalling(), { conversationId: "never-made" })).isError);
  });
}
