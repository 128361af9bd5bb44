import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

import { everyWay, outcomes, script } from "./asking.js";
import { PATIENCE_MS, admin, notePath } from "./stack.js";

const WRITE = "mcp__files__write_file";

function writing(path) {
  return script([{ calls: [[WRITE, { path, content: "hello" }]] }, { text: "$results" }]);
}

async function heldCall() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  for (;;) {
    const { approvals } = await admin("approvals");
    if (approvals.length > 0) return approvals[0];
    await setTimeout(10, undefined, { signal });
  }
}

everyWay("a call waits for a yes", async (ask) => {
  const path = await notePath("new.txt");
  const asked = ask({ messages: writing(path) });

  const approval = await heldCall();
  assert.equal(approval.tool, WRITE);
  assert.deepEqual(approval.arguments, { path, content: "hello" });
  assert.ok(!existsSync(path));
  await admin(`approvals/${approval.id}`, { decision: "allow" });

  assert.equal((await asked).text, `Successfully wrote to ${path}`);
  assert.equal(readFileSync(path, "utf8"), "hello");
});

everyWay("a no becomes a result for the model", async (ask) => {
  const path = await notePath("new.txt");
  const asked = ask({ messages: writing(path) });

  await admin(`approvals/${(await heldCall()).id}`, { decision: "deny" });

  assert.deepEqual(outcomes(await asked), [[WRITE, "denied"]]);
  assert.ok(!existsSync(path));
});
