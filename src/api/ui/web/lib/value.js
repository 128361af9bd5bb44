/** A value that several parts of the page show. @template T */
export class Value extends EventTarget {
  /** @param {T} first */
  constructor(first) {
    super();
    this.now = first;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.now) return;
    this.now = value;
    this.dispatchEvent(new Event("change"));
  }

  /** Calls `show` at once, and after each change. @param {(value: T) => void} show @param {AbortSignal} [signal] */
  watch(show, signal) {
    this.addEventListener("change", () => show(this.now), { signal });
    show(this.now);
  }
}
