// Reads JSON Schema as far as forms and tables need. A server's schema may be malformed anywhere.

/** @param {unknown} value @returns {Schema} */
const schemaOf = (value) => (typeof value === "object" && value ? value : {});

/** @template T @param {T[] | undefined} value */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/** @param {unknown} value */
export const textOf = (value) => (typeof value === "string" ? value : "");

/** What `schema` may be, other than null. @param {Schema} schema */
export function variants(schema) {
  return listOf(schema.oneOf ?? schema.anyOf)
    .map(schemaOf)
    .filter(({ type }) => type !== "null");
}

/**
 * Follows references within `root`, merges `allOf`, and drops the "or null" of an optional value.
 * @param {unknown} value
 * @param {object} root
 * @param {{steps: number}} [budget] Ends a circle of references.
 * @returns {Schema}
 */
export function resolve(value, root, budget = { steps: 32 }) {
  const { $ref, allOf, ...own } = schemaOf(value);
  const [only, second] = variants(own);
  const isOptional = only && !second && !("const" in only);
  const steps = textOf($ref).split("/").slice(1);
  const target = steps.reduce((/** @type {any} */ parent, step) => parent?.[step], root);
  const parts = [...listOf(allOf), ...(steps.length ? [target] : []), ...(isOptional ? [only] : [])];
  const rest = isOptional ? { ...own, oneOf: undefined, anyOf: undefined } : own;
  return [...parts.map((part) => (budget.steps-- > 0 ? resolve(part, root, budget) : {})), rest].reduce(
    merge,
  );
}

/** @param {Schema} base @param {Schema} more @returns {Schema} */
function merge(base, more) {
  const set = Object.fromEntries(Object.entries(more).filter(([, value]) => value !== undefined));
  const properties = { ...base.properties, ...more.properties };
  return { ...base, ...set, properties, required: [...listOf(base.required), ...listOf(more.required)] };
}

/** @param {Schema} schema */
export const typesOf = (schema) =>
  [schema.type ?? []].flat().filter((type) => textOf(type) && type !== "null");

/** The values that it is limited to, each with its label. @param {Schema} schema @returns {[unknown, string][]} */
export function choices(schema) {
  const label = (/** @type {unknown} */ value) => textOf(value) || JSON.stringify(value);
  const listed = listOf(schema.enum).filter((value) => value !== null);
  if (listed.length)
    return listed.map((value, at) => [value, textOf(schema.enumNames?.[at]) || label(value)]);
  const each = variants(schema);
  return each.every((it) => "const" in it)
    ? each.map((it) => [it.const, textOf(it.title) || label(it.const)])
    : [];
}

/** "string", "integer[]", "string or object". @param {Schema} schema @param {object} root @returns {string} */
export function typeName(schema, root, depth = 0) {
  const nameOf = (/** @type {unknown} */ inner) =>
    depth < 2 ? typeName(resolve(inner, root), root, depth + 1) : "any";
  const names = typesOf(schema).map((type) => (type === "array" ? `${nameOf(schema.items)}[]` : type));
  return [...new Set(names.length ? names : variants(schema).slice(0, 8).map(nameOf))].join(" or ") || "any";
}

/** @param {Schema} schema @param {object} root */
export function propertiesOf(schema, root) {
  return Object.entries(schemaOf(schema.properties)).map(([name, value]) => ({
    name,
    schema: resolve(value, root),
    isRequired: listOf(schema.required).includes(name),
  }));
}
