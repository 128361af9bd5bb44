// An MCP server with as many tools as its argument says, each of about 750 bytes.

import { createInterface } from "node:readline";

const VERBS = ["read", "list", "create", "delete", "search", "update"];
const NOUNS = "issue file message channel record invoice calendar event user project branch page table".split(
  " ",
);

const noun = (number) => NOUNS[number % NOUNS.length];
const field = (name) => [name, { type: "string", description: `The ${name}, by its name or by its id.` }];
const tools = Array.from({ length: Number(process.argv[2]) }, (_, at) => ({
  name: `${VERBS[at % VERBS.length]}_${noun(at)}_${at}`,
  description: Array.from({ length: 30 }, (_, word) => noun(at * word)).join(" "),
  inputSchema: { type: "object", properties: Object.fromEntries(NOUNS.slice(0, 6).map(field)) },
}));

const RESULTS = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} } },
  ping: {},
  "tools/list": { tools },
  "tools/call": { content: [{ type: "text", text: "done" }] },
};

for await (const line of createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line);
  const outcome =
    method in RESULTS ? { result: RESULTS[method] } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
}
