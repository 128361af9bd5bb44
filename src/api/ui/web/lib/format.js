// Numbers and times, as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const minute = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const dayAndMinute = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export const NONE = "–";

/** @param {number} value */
export const number = (value) => whole.format(value);

/** 12.3K. @param {number} value */
export const compact = (value) => short.format(value);

/** "1 tool", "2 tools". @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} part @param {number} all */
export const percent = (part, all) => `${all ? Number(((100 * part) / all).toFixed(1)) : 0}%`;

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return NONE;
  if (ms < 999.5) return `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`;
  return ms < 120_000 ? `${rounded.format(ms / 1000)} s` : `${rounded.format(ms / 60_000)} min`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${rounded.format(size / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** With the day, unless that is today. @param {string} time @param {"second" | "minute"} [precision] */
export function moment(time, precision = "second") {
  const date = new Date(time);
  if (date.toDateString() !== new Date().toDateString()) return dayAndMinute.format(date);
  return (precision === "second" ? timeOfDay : minute).format(date);
}
