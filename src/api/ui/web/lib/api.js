// Calls the daemon with the session's token.

const TOKEN = "toolmux.session";
const ENDED = "toolmux.ended";

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if no answer came. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

export const session = {
  token: () => localStorage.getItem(TOKEN),

  /** Trades a ticket or the owner key, neither of which is kept, for a token. @param {string} secret */
  async open(secret) {
    const reply = await send("/admin/session", { method: "POST" }, secret);
    localStorage.setItem(TOKEN, (await reply.json()).token);
  },

  async close() {
    await send("/admin/session", { method: "DELETE" }).catch(() => {});
    localStorage.removeItem(TOKEN);
    location.reload();
  },

  /** Whether this page was loaded because the daemon no longer knew the token. True once. */
  hasJustEnded() {
    const hasEnded = sessionStorage.getItem(ENDED) !== null;
    sessionStorage.removeItem(ENDED);
    return hasEnded;
  },

  /** Signs this tab in and out with the others. */
  followOtherTabs() {
    addEventListener("storage", ({ key, oldValue, newValue }) => {
      if (key === TOKEN && !(oldValue && newValue)) location.reload();
    });
  },
};

/**
 * Gives a successful response, or throws.
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 * @param {string | null} [bearer]
 */
export async function send(path, options = {}, bearer = session.token()) {
  const headers = { ...options.headers, authorization: `Bearer ${bearer}` };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((error) => {
    throw options.signal?.aborted
      ? error
      : new ApiError("toolmux does not answer. Start it with `toolmux serve`.", 0);
  });
  if (response.ok) return response;
  // Under /v1, a 401 can be an upstream's.
  if (response.status === 401 && path.startsWith("/admin/") && bearer === session.token()) {
    localStorage.removeItem(TOKEN);
    sessionStorage.setItem(ENDED, "");
    location.reload();
  }
  const reply = await response.json().catch(() => null);
  throw new ApiError(reply?.error?.message ?? `The answer was ${response.status}.`, response.status);
}

/** @param {string} path */
export const get = async (path) => (await send(path)).json();

/** @param {string} path */
export const getText = async (path) => (await send(path)).text();

/** @param {string} path @param {string} [body] */
export const post = async (path, body) => (await send(path, { method: "POST", body })).json();

/** A template tag that escapes each value as one segment. @param {TemplateStringsArray} pieces @param {string[]} values */
export const path = (pieces, ...values) => String.raw(pieces, ...values.map(encodeURIComponent));

/** "?a=1", of the values that are set. @param {Record<string, string | number | null | undefined>} values */
export function query(values) {
  const set = Object.entries(values).filter(([, value]) => value);
  return set.length ? `?${new URLSearchParams(set.map(([name, value]) => [name, String(value)]))}` : "";
}
