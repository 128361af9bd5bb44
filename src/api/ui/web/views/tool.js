// One tool: what it says of itself, what the rules say, and a form to try it.

import { messageOf, path, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { codeBlock } from "../lib/json.js";
import { links } from "../lib/route.js";
import { listOf } from "../lib/schema.js";
import { visible } from "../lib/text.js";
import { badge, disclosure, facts, labelled, notice } from "../parts/blocks.js";
import { button, segments } from "../parts/controls.js";
import { jsonBox, schemaFields } from "../parts/form.js";

const DECISIONS = { allow: "Runs without asking", ask: "Waits for your approval", deny: "Never runs" };
/** Those that cannot hold a script. */
const PICTURES = /^image\/(png|jpeg|gif|webp)$/;

/** @param {Tool} tool @param {() => void} close */
export function toolDetail(tool, close) {
  const values = {
    Server: h("a", { href: links.server(tool.server) }, visible(tool.server)),
    "A model's call": [badge(tool.decision), " ", DECISIONS[tool.decision]],
    "Tokens a round": tool.tokens > 0 && `about ${number(tool.tokens)}`,
  };
  return h(
    "article",
    "card tool-detail",
    h(
      "header",
      null,
      h("h2", { class: "grow mono", tabindex: -1 }, visible(tool.name)),
      button("Close", close, "small quiet"),
    ),
    h(
      "div",
      "padded stack",
      tool.description && h("p", "prose", visible(tool.description)),
      facts(values),
      disclosure("fold", "Input schema", () => codeBlock(JSON.stringify(tool.input_schema))),
    ),
    tool.decision === "deny" ? h("footer", "hint", "The rules deny this tool, also to you.") : trial(tool),
  );
}

/** @param {Tool} tool */
function trial({ name, input_schema }) {
  const [fields, json, result] = [
    schemaFields(input_schema),
    jsonBox("{}"),
    h("div", { class: "stack", role: "status" }),
  ];
  const inputs = h("div", "stack");
  json.ariaLabel = "Arguments as JSON";
  const edit = (/** @type {string} */ how) => {
    if (how === "JSON" && !json.isConnected) {
      json.value = fields.read();
      json.dispatchEvent(new Event("input"));
    }
    const none = h("p", "hint", "It names no arguments.");
    fill(inputs, how === "JSON" ? json : fields.elements.length ? fields.elements : none);
  };
  const run = button(
    "Run",
    () => form.reportValidity() && call(name, json.isConnected ? json.value : fields.read(), result),
    "primary",
  );
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    run.click();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && onsubmit(event);
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "padded stack ruled", onsubmit, onkeydown },
    h("div", "actions", h("h3", "grow", "Try it"), segments("Edit as", ["Form", "JSON"], "Form", edit)),
    inputs,
    h("div", "actions", run, h("span", "hint", "It really runs, and needs no approval.")),
    result,
  );
  edit("Form");
  return form;
}

/** @param {string} name @param {string} body @param {Element} output */
async function call(name, body, output) {
  const began = performance.now();
  fill(output, h("div", null, badge("running")));
  try {
    const text = await (await send(path`/admin/tools/${name}/call`, { method: "POST", body })).text();
    const { content, isError, structuredContent } = JSON.parse(text);
    const blocks = listOf(content).map(contentBlock);
    fill(
      output,
      labelled(
        "Result",
        h(
          "div",
          "actions",
          badge(isError ? "error" : "ok"),
          h("span", "hint", duration(performance.now() - began)),
        ),
      ),
      blocks.length ? blocks : structuredContent && codeBlock(JSON.stringify(structuredContent)),
      disclosure("fold", "As the server sent it", () => codeBlock(text)),
    );
  } catch (error) {
    fill(output, notice("bad", messageOf(error)));
  }
  output.scrollIntoView({ block: "nearest" });
}

/** @param {any} block */
function contentBlock(block) {
  if (block?.type === "image" && PICTURES.test(block.mimeType)) {
    return h("img", {
      class: "picture",
      alt: "An image in the result",
      src: `data:${block.mimeType};base64,${block.data}`,
    });
  }
  return codeBlock(typeof block?.text === "string" ? block.text : JSON.stringify(block));
}
