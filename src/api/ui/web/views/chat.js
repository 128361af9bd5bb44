// A small chat, to try a profile or a model.

import { get, messageOf } from "../lib/api.js";
import { fill, h, keepingToEnd } from "../lib/dom.js";
import { waiting } from "../lib/events.js";
import { Value } from "../lib/value.js";
import { approvalList } from "../parts/approval.js";
import { empty, heading, notice } from "../parts/blocks.js";
import { button } from "../parts/controls.js";
import { takeTurn } from "./chat-turn.js";

/** The conversation outlives the view, so that a look at another one does not stop a turn. */
let chat = newChat();
let chosenModel = "";
const turn = new Value(/** @type {AbortController | null} */ (null));

function newChat() {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return {
    id,
    messages: /** @type {{role: string, content: string}[]} */ ([]),
    element: h("div", { class: "turns", role: "log" }),
  };
}

/** @param {Route} route */
export function chatView({ signal }) {
  const [trouble, asked, scroller] = [h("div", { role: "alert" }), h("div"), h("div", "transcript")];
  const model = h("input", {
    "aria-label": "Model or profile",
    placeholder: "Model or profile",
    value: chosenModel,
  });
  const picker = h("div", null, model);
  const input = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    placeholder: "Ask for something",
  });
  const submit = h("button", "primary");

  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (turn.now) return turn.now.abort();
    if (!input.value.trim()) return input.focus();
    if (!chosenModel) return fill(trouble, notice("warn", "Choose a model first."));
    fill(trouble);
    say(input.value.trim());
    input.value = "";
    scroller.scrollTop = scroller.scrollHeight;
  };
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!turn.now) submit.click();
  });
  const start = () => {
    const advice = "The model gets your servers' tools, under the same rules as for any other client.";
    fill(scroller, chat.element, empty("chat", "Try a model with your tools", advice), asked);
    requestAnimationFrame(() => (scroller.scrollTop = scroller.scrollHeight));
  };
  const startOver = () => {
    turn.now?.abort();
    chat = newChat();
    start();
    input.focus();
  };

  turn.watch((running) => fill(submit, running ? "Stop" : "Send"), signal);
  waiting.watch((calls) => {
    if (calls && !asked.hasChildNodes()) fill(asked, approvalList(signal));
    asked.hidden = !calls;
  }, signal);
  new ResizeObserver(() => asked.scrollIntoView({ block: "nearest" })).observe(asked);
  model.addEventListener("input", () => (chosenModel = model.value.trim()));
  modelSelect().then(
    (select) => select && fill(picker, select),
    (error) => fill(trouble, notice("bad", `No models could be listed. ${messageOf(error)}`)),
  );
  start();
  const head = heading(
    "Chat",
    "Try a profile or a model. The page forgets this chat on a reload.",
    picker,
    button("New chat", startOver),
  );
  return h("div", "chat", head, trouble, scroller, h("form", { class: "composer", onsubmit }, input, submit));
}

/** Nothing, if the upstreams list no model. */
async function modelSelect() {
  const [{ data }, defaults] = await Promise.all([get("/v1/models"), get("/v1/defaults")]);
  const listed = /** @type {{id: string}[]} */ (data).map(({ id }) => id);
  if (listed.length === 0) return null;
  chosenModel ||= defaults.model ?? listed[0];
  const options = [...new Set([...listed, chosenModel])].map((id) =>
    h("option", { value: id, selected: id === chosenModel }, id),
  );
  const select = h("select", { "aria-label": "Model or profile" }, options);
  select.addEventListener("change", () => (chosenModel = select.value));
  return select;
}

/** @param {string} content */
async function say(content) {
  const [{ id, messages, element }, running, answer] = [chat, new AbortController(), h("div", "answer")];
  const question = { role: "user", content };
  element.append(h("div", "question prose", content), answer);
  turn.set(running);
  const draw = (/** @type {() => void} */ change) => keepingToEnd(element.parentElement ?? element, change);
  const text = await takeTurn(
    { id, model: chosenModel, messages: [...messages, question] },
    answer,
    draw,
    running.signal,
  );
  if (text !== null) messages.push(question, { role: "assistant", content: text });
  turn.set(null);
}
