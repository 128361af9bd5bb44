// A chart over time. A pointer or the arrow keys read single values off it.

import { fill, h, svg } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { card } from "./blocks.js";

/** The drawing's own height. Its width is the number of buckets, and both are stretched to fit. */
const HEIGHT = 100;

/**
 * @typedef {{name: string, colour: string, of: (bucket: Bucket) => number | null}} Series
 * @typedef {{title: string, kind: "bars" | "lines", format: (value: number) => string, series: Series[]}} Chart
 */

/** @param {Chart} chart */
export function chart({ title, kind, format, series }) {
  const drawing = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  const [levels, times, cursor] = [h("div", "levels"), h("div", "times"), h("div", "cursor")];
  const readout = h("div", { class: "readout", role: "status" });
  const label = `${title}. The arrow keys read its values.`;
  const plot = h(
    "div",
    { class: "plot", tabindex: 0, role: "group", "aria-label": label },
    drawing,
    cursor,
    readout,
  );
  const key = (/** @type {Series} */ { name, colour }) => h("span", `key ${colour}`, name);
  /** @type {Bucket[]} */
  let buckets = [];
  let at = -1;

  const point = (/** @type {number} */ index) => {
    at = index;
    const bucket = buckets[at];
    cursor.hidden = readout.hidden = !bucket;
    if (!bucket) return;
    plot.style.setProperty("--at", `${(100 * (at + 0.5)) / buckets.length}%`);
    readout.classList.toggle("flipped", at > buckets.length / 2);
    const line = (/** @type {Series} */ one) => {
      const value = one.of(bucket);
      return value !== null && h("div", null, key(one), h("b", null, format(value)));
    };
    fill(readout, h("time", null, moment(bucket.time, "minute")), series.map(line));
  };
  plot.addEventListener("pointermove", ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    point(Math.floor(((clientX - left) / width) * buckets.length));
  });
  plot.addEventListener("keydown", ({ key }) => {
    const step = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
    if (step) point(Math.max(0, Math.min(at + step, buckets.length - 1)));
  });
  plot.addEventListener("focus", () => point(at < 0 ? buckets.length - 1 : at));
  ["pointerleave", "blur"].forEach((event) => plot.addEventListener(event, () => point(-1)));

  return {
    element: card(title, h("div", "legend", series.map(key)), h("div", "chart", levels, plot, times)),
    /** @param {Bucket[]} latest */
    show(latest) {
      buckets = latest;
      const values = buckets.map((bucket) => series.map(({ of }) => of(bucket) ?? 0));
      const peaks = values.map((each) =>
        kind === "bars" ? each.reduce((a, b) => a + b) : Math.max(...each),
      );
      const top = roundUp(Math.max(...peaks));
      const scale = (/** @type {number} */ value) => (HEIGHT * value) / top;
      drawing.setAttribute("viewBox", `0 0 ${buckets.length} ${HEIGHT}`);
      fill(drawing, (kind === "bars" ? bars : lines)(buckets, series, scale));
      fill(
        levels,
        [top, top / 2, 0].map((level) => h("span", null, format(level))),
      );
      const marks = [buckets[0], buckets[buckets.length >> 1], buckets.at(-1)];
      fill(
        times,
        marks.map((bucket) => bucket && h("span", null, moment(bucket.time, "minute"))),
      );
      point(at);
    },
  };
}

/** To a round number whose half is whole. @param {number} peak */
function roundUp(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  const steps = unit > 1 ? [1, 2, 3, 4, 6, 8] : [2, 4, 6, 8];
  return unit * (steps.find((step) => step * unit >= peak) ?? 10);
}

/** Stacked. @param {Bucket[]} buckets @param {Series[]} series @param {(value: number) => number} scale */
function bars(buckets, series, scale) {
  const floors = buckets.map(() => HEIGHT);
  return series.map(({ colour, of }) => {
    const shapes = buckets.map((bucket, x) => {
      const [value, floor] = [of(bucket), floors[x] ?? HEIGHT];
      // One error among thousands of calls still shows.
      const height = value ? Math.max(scale(value), 1) : 0;
      floors[x] = floor - height;
      return `M${x + 0.14} ${floor}v${-height}h.72v${height}z`;
    });
    return svg("path", { class: `bars ${colour}`, d: shapes.join("") });
  });
}

/** Broken where there is no value, with a dot for one that stands alone. @param {Bucket[]} buckets @param {Series[]} series @param {(value: number) => number} scale */
function lines(buckets, series, scale) {
  return series.map(({ colour, of }) => {
    const values = buckets.map(of);
    const place = (/** @type {number} */ x) => `${x + 0.5} ${HEIGHT - scale(values[x] ?? 0)}`;
    const has = (/** @type {number} */ x) => typeof values[x] === "number";
    const known = [...values.keys()].filter(has);
    const strokes = known.map((x) => (has(x - 1) ? "L" : "M") + place(x));
    const dots = known.filter((x) => !has(x - 1) && !has(x + 1)).map((x) => `M${place(x)}h.001`);
    return [
      svg("path", { class: `line ${colour}`, d: strokes.join("") }),
      svg("path", { class: `line dots ${colour}`, d: dots.join("") }),
    ];
  });
}
