// A form for a JSON Schema: a tool's arguments, or a server's question.

import { h } from "../lib/dom.js";
import { isJson } from "../lib/json.js";
import { choices, listOf, propertiesOf, resolve, textOf, typeName, typesOf } from "../lib/schema.js";
import { visible } from "../lib/text.js";

/** `read` gives JSON text, or nothing for a field that is left out. @typedef {{element: HTMLElement, read: () => string}} Control */

let lastId = 0;

/** @param {Schema} root */
export function schemaFields(root) {
  const fields = propertiesOf(resolve(root, root), root).map(({ name, schema, isRequired }) => {
    const [{ element, read }, id] = [control(schema, root), `field-${++lastId}`];
    const description = textOf(schema.description);
    element.setAttribute("aria-labelledby", `${id}-name`);
    element.setAttribute("aria-describedby", `${id}-hint`);
    element.toggleAttribute("required", isRequired && schema.default === undefined);
    element.id = id;
    const head = h(
      "div",
      "field-head",
      h("label", { for: id, id: `${id}-name` }, visible(textOf(schema.title) || name)),
      h("span", "type", typeName(schema, root)),
      isRequired && h("span", "required", "required"),
    );
    const hint = description && h("p", { class: "hint", id: `${id}-hint` }, visible(description));
    // A default is shown as a placeholder, but a required field has to be sent.
    const fallback = (isRequired && JSON.stringify(schema.default)) || "";
    return { name, element: h("div", "field", head, element, hint), read: () => read() || fallback };
  });
  return {
    elements: fields.map(({ element }) => element),
    /** An object, as text, so that a long number stays as it was typed. */
    read() {
      const members = fields
        .filter(({ read }) => read())
        .map(({ name, read }) => `  ${JSON.stringify(name)}: ${read()}`);
      return members.length ? `{\n${members.join(",\n")}\n}` : "{}";
    },
  };
}

/** @param {Schema} schema @param {Schema} root @returns {Control} */
function control(schema, root) {
  const [type, otherType] = typesOf(schema);
  const only = otherType ? "" : type;
  const placeholder = textOf(schema.default) || JSON.stringify(schema.default ?? undefined);
  const several = only === "array" ? choices(resolve(schema.items, root)) : [];
  const one = choices(only === "boolean" ? { enum: [true, false] } : schema);
  if (several.length) return checkboxes(several, schema.default);
  if (one.length) {
    const options = one.map(([value, label]) => h("option", { value: JSON.stringify(value) }, label));
    const element = h(
      "select",
      null,
      h("option", { value: "" }, placeholder ? `Default: ${placeholder}` : "Not set"),
      options,
    );
    return { element, read: () => element.value };
  }
  if (only === "string") {
    const element = h("textarea", { rows: 1, placeholder, spellcheck: "false" });
    return { element, read: () => element.value && JSON.stringify(element.value) };
  }
  if (only === "integer" || only === "number") {
    const pattern =
      String.raw`-?(0|[1-9]\d*)` + (only === "number" ? String.raw`(\.\d+)?([eE][+\-]?\d+)?` : "");
    const element = h("input", {
      pattern,
      placeholder,
      title: only === "number" ? "A number" : "A whole number",
    });
    return { element, read: () => element.value };
  }
  const element = jsonBox(placeholder ?? (only === "array" ? "[ … ] as JSON" : "JSON"));
  return { element, read: () => element.value.trim() };
}

/** @param {[unknown, string][]} options @param {unknown} usual @returns {Control} */
function checkboxes(options, usual) {
  const checked = listOf(/** @type {unknown[]} */ (usual));
  const boxes = options.map(([value]) => h("input", { type: "checkbox", checked: checked.includes(value) }));
  const labels = options.map(([, label], at) => h("label", null, boxes[at], visible(label)));
  const read = () => {
    const values = options.filter((_, at) => boxes[at]?.checked).map(([value]) => value);
    return values.length || checked.length ? JSON.stringify(values) : "";
  };
  return { element: h("div", { class: "checkboxes", role: "group" }, labels), read };
}

/** @param {string} placeholder */
export function jsonBox(placeholder) {
  const box = h("textarea", { class: "mono", rows: 2, placeholder, spellcheck: "false" });
  box.addEventListener("input", () => {
    box.setCustomValidity(
      !box.value.trim() || isJson(box.value) ? "" : "This is not JSON. A string needs double quotes.",
    );
  });
  return box;
}
