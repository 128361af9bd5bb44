// Starts the same daemon, scripted model and MCP servers that the Python tests use (../fixture).

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp } from "node:fs/promises";
import path from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

import OpenAI from "openai";

const fixture = spawn("python3", ["-m", "fixture"], {
  cwd: fileURLToPath(new URL("..", import.meta.url)),
  stdio: ["pipe", "pipe", "pipe"],
});
let log = "";
fixture.stderr.on("data", (data) => (log += data));
const closed = once(fixture, "close");

const lines = createInterface(fixture.stdout)[Symbol.asyncIterator]();

async function fromFixture() {
  const { value: line } = await lines.next();
  if (!line) {
    await closed;
    throw new Error(`the fixture stopped:\n${log}`);
  }
  return JSON.parse(line);
}

function callFixture(...call) {
  fixture.stdin.write(`${JSON.stringify(call)}\n`);
  return fromFixture();
}

const { url, key, model, notes } = await fromFixture();

after(async () => {
  fixture.stdin.end();
  const [status] = await closed;
  assert.equal(status, 0, log);
});

export const PATIENCE_MS = 60_000;

export const client = new OpenAI({
  baseURL: `${url}/v1`,
  apiKey: key,
  maxRetries: 0,
  timeout: PATIENCE_MS,
});

/** Runs `toolmux` with these arguments, and gives its output. */
export function command(...args) {
  return callFixture("command", args);
}

/** Starts a new daemon, with the same address and files. */
export function restart() {
  return callFixture("restart");
}

/** A GET of an admin route, or with a body a POST. */
export async function admin(route, body) {
  const response = await fetch(`${url}/admin/${route}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  assert.equal(response.status, 200);
  return response.json();
}

/** A path that the filesystem server may use and that no other test does. */
export async function notePath(name) {
  return path.join(await mkdtemp(notes + path.sep), name);
}

/** Lets a round with `hold` go on. */
export async function release(scriptId) {
  await (await fetch(`${model}/release/${scriptId}`, { method: "POST" })).json();
}
