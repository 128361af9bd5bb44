// An upstream that says what it has been told to say.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const USAGE = { prompt_tokens: 120, completion_tokens: 30, total_tokens: 150 };

export const say = (content) => ({ content });

/** `args` may be JSON text, for what JavaScript cannot spell. */
export function call(name, args = {}) {
  const text = typeof args === "string" ? args : JSON.stringify(args);
  return { tool_calls: [{ index: 0, id: "call_1", type: "function", function: { name, arguments: text } }] };
}

export const refuse = (status, message) => ({ status, error: { message, code: "invalid_api_key" } });

export async function startModel() {
  const model = { steps: [], requests: [] };
  const server = createServer(async (request, response) => {
    const answer = (body, status = 200) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/v1/models") return answer({ data: [{ id: "m" }] });
    if (request.url !== "/v1/chat/completions") return answer({}, 404);

    const body = await json(request);
    model.requests.push(body);
    const step = model.steps.shift() ?? say("done");
    if (step.error) return answer({ error: step.error }, step.status);
    const message = { role: "assistant", ...step };
    const ending = { index: 0, finish_reason: step.tool_calls ? "tool_calls" : "stop" };
    if (!body.stream) return answer({ choices: [{ ...ending, message }], usage: USAGE });
    const chunk = JSON.stringify({ choices: [{ ...ending, delta: message }], usage: USAGE });
    response
      .writeHead(200, { "content-type": "text/event-stream" })
      .end(`data: ${chunk}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(model, {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    close: () => server.close().closeAllConnections(),
  });
}
