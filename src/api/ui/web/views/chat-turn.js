// Streams one answer into the page, with each tool call as it runs.

import { messageOf, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { links } from "../lib/route.js";
import { fields } from "../lib/sse.js";
import { prose, visible } from "../lib/text.js";
import { badge, disclosure, notice } from "../parts/blocks.js";
import { exchange } from "../parts/exchange.js";
import { icon } from "../parts/icons.js";

const PREVIEW_CHARACTERS = 200;

/**
 * Gives the answer's text, or null if it did not finish.
 * @param {{id: string, model: string, messages: object[]}} chat
 * @param {HTMLElement} output
 * @param {(change: () => void) => void} draw Makes a change to the page.
 * @param {AbortSignal} signal
 */
export async function takeTurn({ id, model, messages }, output, draw, signal) {
  const [began, answer] = [performance.now(), new Answer(output, draw)];
  const headers = { "x-toolmux-steps": "1", "x-toolmux-chat-id": id };
  const body = JSON.stringify({ model, messages, stream: true, stream_options: { include_usage: true } });
  let [text, run, tokens, hasEnded] = ["", "", 0, false];
  try {
    const response = await send("/v1/chat/completions", { method: "POST", headers, body, signal });
    const missing = response.headers.get("x-toolmux-unavailable");
    if (missing) answer.add(notice("warn", `The model went without the tools of: ${missing}.`));
    for await (const [field, value] of fields(response)) {
      if (field === "" && value.startsWith("step ")) answer.step(JSON.parse(value.slice("step ".length)));
      hasEnded ||= value === "[DONE]";
      if (field !== "data" || hasEnded) continue;
      const chunk = JSON.parse(value);
      if (chunk.error) throw new Error(chunk.error.message);
      const delta = chunk.choices[0]?.delta ?? {};
      answer.write("reasoning", delta.reasoning_content ?? delta.reasoning);
      answer.write("text", delta.content ?? delta.refusal);
      text += delta.content ?? "";
      run = chunk.id.replace("chatcmpl-", "");
      tokens = chunk.usage?.total_tokens ?? tokens;
    }
    if (!hasEnded) throw new Error("The answer broke off.");
    return text;
  } catch (error) {
    answer.add(signal.aborted ? h("p", "hint", "Stopped.") : notice("bad", messageOf(error)));
    return null;
  } finally {
    const figures = [duration(performance.now() - began), tokens && count(tokens, "token")].filter(Boolean);
    answer.end(
      run && h("p", "hint", figures.join(" · "), " · ", h("a", { href: links.request(run) }, "Timeline")),
    );
  }
}

class Answer {
  /** The calls that have not ended. @type {Map<string, {element: Element, step: ChatStep}>} */
  #running = new Map();
  /** @type {{kind: string, text: string, element: Element, isDue: boolean} | null} */
  #passage = null;
  #output;
  #draw;

  /** @param {HTMLElement} output @param {(change: () => void) => void} draw */
  constructor(output, draw) {
    this.#output = output;
    this.#draw = draw;
    output.ariaBusy = "true";
  }

  /** @param {Element} element */
  add(element) {
    this.#passage = null;
    this.#draw(() => this.#output.append(element));
  }

  /** @param {"text" | "reasoning"} kind @param {string | null | undefined} piece */
  write(kind, piece) {
    if (!piece) return;
    if (this.#passage?.kind !== kind) {
      const element = h("div", `prose ${kind}`);
      this.add(element);
      this.#passage = { kind, text: "", element, isDue: false };
    }
    const passage = this.#passage;
    passage.text += piece;
    if (passage.isDue) return;
    passage.isDue = true;
    requestAnimationFrame(() => {
      passage.isDue = false;
      // Emoji and many scripts need their joiners, so these are not spelled out here.
      this.#draw(() =>
        fill(
          passage.element,
          prose(passage.text.trim(), (text) => text),
        ),
      );
    });
  }

  /** @param {ChatStep} step */
  step(step) {
    const [element, before] = [callRow(step), this.#running.get(step.call.id)];
    if (before) this.#draw(() => before.element.replaceWith(element));
    else this.add(element);
    if (step.status) this.#running.delete(step.call.id);
    else this.#running.set(step.call.id, { element, step });
  }

  /** @param {Element | ""} footer */
  end(footer) {
    this.#running.forEach(({ step }) => this.step({ ...step, status: "cancelled" }));
    if (footer) this.add(footer);
    this.#output.ariaBusy = null;
  }
}

/** @param {ChatStep} step */
function callRow({ call, status = "running", elapsed_ms, result_preview }) {
  const summary = [
    icon("tool"),
    h("span", "grow clip mono", visible(call.name)),
    elapsed_ms !== undefined && h("span", "hint", duration(elapsed_ms)),
    badge(status),
  ];
  return disclosure("card step chat-call", summary, () =>
    exchange(JSON.stringify(call.arguments), result_preview, PREVIEW_CHARACTERS),
  );
}
