// Gives a script `tools` and `console`, and the engine the means to run it.
(function (host) {
  const { parse, stringify } = JSON;
  const waiting = new Map();
  const unhandled = new Map();

  const portable = (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error || typeof value === "bigint") return String(value);
    return value;
  };
  const show = (value) =>
    (typeof value === "string" || value instanceof Error
      ? String(value)
      : (stringify(value, portable) ?? String(value))
    ).toWellFormed();

  const explain = (error) => {
    // The engine throws null when it has no memory left for an error.
    if (error === null) return "InternalError: out of memory";
    const line = /\bscript:(\d+)/.exec(error?.stack)?.[1];
    return show(error) + (line ? ` (line ${line})` : "");
  };

  // A long number that is an id has to stay as it is.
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
  const read = (texts) => {
    if (texts.length < 2) return parsed(texts[0] ?? "");
    const items = texts.map(parsed);
    return items.every((item) => typeof item === "object") ? items : texts.join("\n");
  };

  const call = (server, tool, args) => {
    // Made now, so that it has the line of the call.
    const error = new Error();
    const id = host.call(server, tool, stringify(args ?? {}, portable) ?? "");
    return new Promise((resolve, reject) => waiting.set(id, { resolve, reject, error })).then(
      ({ json, texts }) => (texts ? read(texts) : json),
    );
  };
  // `await` and `JSON.stringify` look for these members in anything.
  const anyMember = (make) =>
    new Proxy(
      {},
      {
        get: (_, name) =>
          typeof name === "string" && name !== "then" && name !== "toJSON" ? make(name) : undefined,
      },
    );
  globalThis.tools = anyMember((server) => anyMember((tool) => (args) => call(server, tool, args)));

  const log = (...values) => host.log(values.map(show).join(" "));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };
  // A model cannot know beforehand that a result will arrive parsed.
  JSON.parse = (text, reviver) =>
    typeof text === "object" && text !== null ? text : parse(text, reviver);

  return {
    explain,
    start: (body) =>
      body()
        .then((value) => host.finish(true, value === undefined ? "" : show(value)))
        .catch((error) => host.finish(false, explain(error))),
    settle(id, answer) {
      const { resolve, reject, error } = waiting.get(id);
      waiting.delete(id);
      if (answer.failure === undefined) resolve(answer);
      else reject(Object.assign(error, { message: answer.failure }));
    },
    track: (promise, error, isHandled) =>
      isHandled ? unhandled.delete(promise) : unhandled.set(promise, error),
    firstUnhandled: () => (unhandled.size ? explain(unhandled.values().next().value) : undefined),
  };
});
