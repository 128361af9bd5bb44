// The empty states that several views share.

import { empty } from "./blocks.js";
import { command } from "./controls.js";

export function noRequestsYet() {
  const setup = `export OPENAI_BASE_URL=${location.origin}/v1 OPENAI_API_KEY=$(toolmux key)`;
  return empty(
    "timeline",
    "No requests yet",
    "Try the chat, or point any OpenAI client at toolmux:",
    command(setup),
  );
}

export function nothingMatches() {
  return empty("search", "Nothing matches", "Change the filters to see more.");
}
