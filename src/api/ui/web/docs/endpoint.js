// One route: what it takes, what it answers, and a command to call it with.

import { h } from "../lib/dom.js";
import { choices, propertiesOf, resolve, typeName, typesOf, variants } from "../lib/schema.js";
import { prose } from "../lib/text.js";
import { disclosure, labelled } from "../parts/blocks.js";
import { command } from "../parts/controls.js";

/** @type {Record<string, Tone>} */
const METHOD_TONES = { GET: "good", POST: "busy", DELETE: "bad" };

/** @param {string} method */
export const methodBadge = (method) => h("span", `method ${METHOD_TONES[method] ?? "warn"}`, method);

/** @param {string | undefined} text */
const paragraphs = (text) => text?.split("\n\n").map((it) => h("p", null, prose(it)));

/** @param {Endpoint} endpoint */
const needsKey = ({ security }) => !security?.some((scheme) => Object.keys(scheme).length === 0);

/** @param {Endpoint} endpoint @param {ApiDescription} api */
export function endpointCard(endpoint, api) {
  const {
    operationId,
    method,
    path,
    summary,
    description,
    parameters = [],
    requestBody,
    responses,
  } = endpoint;
  const parameterRows = parameters.map(({ name, in: place, required = false, description, schema }) =>
    row(name, { ...resolve(schema, api), description }, required, api, place),
  );
  const answers = Object.entries(responses).map(([status, body]) => {
    const label = h(
      "span",
      `badge ${status.startsWith("2") ? "good" : "plain"}`,
      status === "default" ? "error" : status,
    );
    const summary = [label, " ", prose(body.description ?? "")];
    return body.content
      ? disclosure("fold", summary, () => content(body, api))
      : h("p", "unfolding", summary);
  });
  return h(
    "article",
    { class: "card endpoint", id: operationId, "aria-label": `${method} ${path}` },
    h(
      "header",
      null,
      methodBadge(method),
      h("h3", "grow mono", path),
      !needsKey(endpoint) && h("span", "badge plain", "no key"),
    ),
    h(
      "div",
      "padded stack",
      h("div", null, h("p", "summary", prose(summary ?? "")), paragraphs(description)),
      parameters.length > 0 && labelled("Parameters", h("div", "members", parameterRows)),
      requestBody && labelled("Body", paragraphs(requestBody.description), content(requestBody, api)),
      labelled("Answers", answers),
      command(curl(endpoint, api)),
    ),
  );
}

/** @param {Body} body @param {ApiDescription} api */
function content(body, api) {
  return Object.entries(body.content ?? {}).map(([type, { schema }]) => {
    const shape = resolve(schema, api);
    return [h("p", "hint mono", `${type}: ${typeName(shape, api)}`), membersOf(shape, api)?.()];
  });
}

/** What draws the members of an object, or of a list's items, if it has any. @param {Schema} schema @param {ApiDescription} api */
function membersOf(schema, api) {
  const shape = schema.items ? resolve(schema.items, api) : schema;
  const shapes = [shape, ...variants(shape).map((it) => resolve(it, api))];
  const groups = shapes.map((it) => propertiesOf(it, api)).filter((members) => members.length > 0);
  if (groups.length === 0) return null;
  return () =>
    groups.map((members, index) => [
      index > 0 && h("p", "divider", "or"),
      h(
        "div",
        "members",
        members.map(({ name, schema, isRequired }) => row(name, schema, isRequired, api)),
      ),
    ]);
}

/**
 * @param {string} name @param {Schema} schema @param {boolean} isRequired @param {ApiDescription} api
 * @param {string} [place] Where a parameter goes.
 * @returns {HTMLElement}
 */
function row(name, schema, isRequired, api, place) {
  const [members, values] = [membersOf(schema, api), choices(schema)];
  return h(
    "div",
    "member",
    h(
      "div",
      "field-head",
      h("b", "mono", name),
      h("span", "type", typeName(schema, api), place && ` in the ${place}`),
      isRequired && h("span", "required", "required"),
    ),
    paragraphs(schema.description),
    values.length > 0 &&
      h(
        "p",
        null,
        "One of ",
        values.map(([, label]) => [h("code", null, label), " "]),
      ),
    members && disclosure("fold", "Members", members),
  );
}

/** @param {Endpoint} endpoint @param {ApiDescription} api */
function curl(endpoint, api) {
  const { method, path, requestBody } = endpoint;
  const schema = Object.values(requestBody?.content ?? {})[0]?.schema;
  const url = location.origin + path.replace(/\{(\w+)\}/g, (_, name) => name.toUpperCase());
  const lines = [
    `curl ${method === "GET" || schema ? "" : `-X ${method} `}${url}`,
    needsKey(endpoint) && '-H "Authorization: Bearer $(toolmux key)"',
    schema && `-d '${JSON.stringify(sample(resolve(schema, api), "", api))}'`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/** The least that fits `schema`. @param {Schema} schema @param {string} name @param {ApiDescription} api @returns {unknown} */
function sample(schema, name, api) {
  const [[choice], [type]] = [choices(schema), typesOf(schema)];
  if (name === "messages") return [{ role: "user", content: "Hello" }];
  if (choice) return choice[0];
  if (type === "array") return [];
  if (name && type !== "object") return name.toUpperCase();
  const required = propertiesOf(schema, api).filter(({ isRequired }) => isRequired);
  return Object.fromEntries(required.map((it) => [it.name, sample(it.schema, it.name, api)]));
}
