// Reads an event stream from `fetch`, because `EventSource` can send no Authorization header.

/**
 * The field and the value of each line. A comment's field is empty. toolmux puts an event's data on one line.
 * @param {Response} response
 * @returns {AsyncGenerator<[string, string]>}
 */
export async function* fields(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; (read = await reader?.read()) && !read.done;) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const colon = line.indexOf(":");
      if (colon >= 0) yield [line.slice(0, colon), line.slice(colon + 1).trim()];
    }
  }
}
