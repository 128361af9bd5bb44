// Gives a script `tools` and `console`, and the engine the means to run it.

/**
 * @typedef {object} Host
 * @property {(server: string, tool: string, json: string) => number} call
 * @property {(line: string) => void} log
 * @property {(isOk: boolean, text: string) => void} finish
 * @typedef {{ json?: unknown, texts?: string[], failure?: string }} Answer
 */

(function (/** @type {Host} */ host) {
  const { parse, stringify } = JSON;
  const waiting = new Map();
  const unhandled = new Map();

  /** @type {(key: string, value: unknown) => unknown} */
  const portable = (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error || typeof value === "bigint") return String(value);
    return value;
  };
  /** @type {(value: unknown) => string} */
  const show = (value) =>
    (typeof value === "string" || value instanceof Error
      ? String(value)
      : (stringify(value, portable) ?? String(value))
    ).toWellFormed();

  /** @type {(error: any) => string} */
  const explain = (error) => {
    // The engine throws null when it has no memory left for an error.
    if (error === null) return "InternalError: out of memory";
    const line = /\bscript:(\d+)/.exec(error?.stack)?.[1];
    return show(error) + (line ? ` (line ${line})` : "");
  };

  // A long number that is an id has to stay as it is.
  /** @type {(text: string) => unknown} */
  const parsed = (text) => {
    try {
      const value = parse(text);
      return typeof value === "object" || stringify(value) === text.trim() ? value : text;
    } catch (error) {
      if (error instanceof SyntaxError) return text;
      throw error;
    }
  };
  // Some servers send a list as one block for each item.
  /** @type {(texts: string[]) => unknown} */
  const read = (texts) => {
    if (texts.length < 2) return parsed(texts[0] ?? "");
    const items = texts.map(parsed);
    return items.every((item) => typeof item === "object") ? items : texts.join("\n");
  };

  /** @type {(server: string, tool: string, args: unknown) => Promise<unknown>} */
  const call = (server, tool, args) => {
    // Made now, so that it has the line of the call.
    const error = new Error();
    const id = host.call(server, tool, stringify(args ?? {}, portable) ?? "");
    return new Promise((resolve, reject) => waiting.set(id, { resolve, reject, error })).then(
      ({ json, texts }) => (texts ? read(texts) : json),
    );
  };
  // `await` and `JSON.stringify` look for these members in anything.
  /** @type {(make: (name: string) => unknown) => object} */
  const anyMember = (make) =>
    new Proxy(
      {},
      {
        get: (_, name) =>
          typeof name === "string" && name !== "then" && name !== "toJSON" ? make(name) : undefined,
      },
    );
  const tools = anyMember((server) =>
    anyMember((tool) => (/** @type {unknown} */ args) => call(server, tool, args)),
  );

  /** @type {(...values: unknown[]) => void} */
  const log = (...values) => host.log(values.map(show).join(" "));
  Object.assign(globalThis, { tools, console: { log, info: log, warn: log, error: log, debug: log } });
  // A model cannot know beforehand that a result will arrive parsed.
  JSON.parse = (text, reviver) => (typeof text === "object" && text !== null ? text : parse(text, reviver));

  return {
    explain,
    /** @type {(body: () => Promise<unknown>) => Promise<void>} */
    start: (body) =>
      body()
        .then((value) => host.finish(true, value === undefined ? "" : show(value)))
        .catch((error) => host.finish(false, explain(error))),
    /** @type {(id: number, answer: Answer) => void} */
    settle(id, answer) {
      const { resolve, reject, error } = waiting.get(id);
      waiting.delete(id);
      if (answer.failure === undefined) resolve(answer);
      else reject(Object.assign(error, { message: answer.failure }));
    },
    /** @type {(promise: Promise<unknown>, error: unknown, isHandled: boolean) => unknown} */
    track: (promise, error, isHandled) =>
      isHandled ? unhandled.delete(promise) : unhandled.set(promise, error),
    firstUnhandled: () => (unhandled.size ? explain(unhandled.values().next().value) : undefined),
  };
});
