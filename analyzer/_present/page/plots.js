// Line plots, which uPlot draws, and bar charts.

import { compact, firstFew, html, keepingEnd, show } from "./dom.js";

const SERIES_COLOURS = ["--note", "--warning"];
const BARS_SHOWN = 10;

/** @param {number} power */
const powerText = (power) => (Math.abs(power) < 4 ? String(10 ** power).slice(0, 5) : `1e${power}`);

/**
 * How numbers are placed on the vertical axis, and what its whole steps are called.
 * @type {(name: string, numbers: number[]) => {place: (value: number) => number, label: (step: number) => string}}
 */
function scaleFor(name, numbers) {
  if (name === "linear") return { place: (value) => value, label: (step) => compact(step) };
  if (name === "signed") {
    // It is linear between -1 and 1, and logarithmic beyond.
    return {
      place: (value) => (Math.abs(value) < 1 ? value : Math.sign(value) * (1 + Math.log10(Math.abs(value)))),
      label: (step) => (step ? `${step < 0 ? "−" : ""}${powerText(Math.abs(step) - 1)}` : "0"),
    };
  }
  // Zero has no logarithm, so it gets a step of its own below all else.
  const zero = Math.floor(Math.log10(numbers.reduce((least, own) => (own > 0 && own < least ? own : least), 1))) - 1;
  return {
    place: (value) => (value > 0 ? Math.log10(value) : zero),
    label: (step) => (step > zero ? powerText(step) : "0"),
  };
}

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

/** @type {(names: string[], colours?: string[]) => HTMLElement[]} */
const legendOf = (names, colours = SERIES_COLOURS) =>
  names.map((name, place) => html("span", { class: "key", style: `--tone:var(${colours[place]})` }, name));

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {string} scale
 * @property {string[]} series their names
 * @property {(number | null)[][]} rows each point's value in each series
 * @property {(place: number) => string} describe a point in words, for when the pointer is on it
 * @property {string} [dotted] the series whose points are not joined
 * @property {string[]} [colours]
 * @property {string[]} [labels] of the points, for the horizontal axis
 * @property {number} [height]
 * @property {{name: string, places: number[]}} [shaded]
 * @property {number[]} [origins]
 * @property {(place: number) => void} [choose]
 */

/** Shades some points, and draws a line at the origins and the chosen point. @type {(chart: import("uplot"), plot: Plot, chosen: number) => void} */
function drawMarks(chart, { shaded, origins = [] }, chosen) {
  const { ctx, bbox } = chart;
  const x = (/** @type {number} */ place) => chart.valToPos(place, "x", true);
  /** One path for all strips, or their edges would show. @type {(strips: number[][], name: string, alpha: number) => void} */
  function fill(strips, name, alpha) {
    const path = new Path2D();
    for (const [from, to] of strips)
      path.rect(Math.round(from), bbox.top, Math.round(to) - Math.round(from) || 1, bbox.height);
    [ctx.fillStyle, ctx.globalAlpha] = [colour(name), alpha];
    ctx.fill(path);
  }
  const line = (/** @type {number} */ place) => [x(place) - devicePixelRatio, x(place) + devicePixelRatio];
  ctx.save();
  fill(shaded?.places.map((place) => [x(place - 0.5), x(place + 0.5)]) ?? [], "--error", 0.16);
  fill(chosen < 0 ? [] : [line(chosen)], "--ink", 0.6);
  fill(origins.map(line), "--error", 1);
  ctx.restore();
}

/** Draws a plot into an element that is on the page. @type {(holder: HTMLElement, plot: Plot) => {mark: (place: number) => void, release: () => void}} */
export function linePlot(holder, plot) {
  const { title, series, rows, labels, colours = SERIES_COLOURS, height = 240 } = plot;
  const [scale, isLinear] = [scaleFor(plot.scale, rows.flat().map(Number)), plot.scale === "linear"];
  const canvas = html("div", { role: "img", "aria-label": title });
  const readout = html("p", { class: "readout" });
  const keys = [
    legendOf(series, colours),
    Boolean(plot.shaded?.places.length) && html("span", { class: "key shade error" }, plot.shaded?.name),
    Boolean(plot.origins?.length) && html("span", { class: "key upright error" }, "origin"),
  ];
  show(holder, html("p", { class: "legend" }, keys), canvas, readout);
  let chosen = -1;
  const wholeSteps = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12].flatMap((power) =>
    [1, 2, 5].map((by) => by * 10 ** power),
  );
  const axis = {
    stroke: () => colour("--soft"),
    ticks: { show: false },
    incrs: wholeSteps,
    font: "11px system-ui, sans-serif",
  };
  const describe = (place = chosen) => show(readout, place >= 0 && plot.describe(place));
  const chart = new uPlot(
    {
      width: holder.clientWidth,
      height,
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: {
        x: { time: false, range: [-0.5, rows.length - 0.5] },
        y: {
          range: (_, low, high) => [
            isLinear ? 0 : Math.floor(low),
            isLinear ? high * 1.1 || 1 : Math.floor(high + 1.01),
          ],
        },
      },
      axes: [
        {
          ...axis,
          size: 28,
          space: 70,
          grid: { show: false },
          values: (_, steps) => steps.map((step) => labels?.[step] ?? step),
        },
        {
          ...axis,
          size: 48,
          space: 22,
          splits: (_, __, low, high, step) =>
            Array.from({ length: (high - low) / step + 1 }, (_, count) => low + count * step),
          grid: { stroke: () => colour("--line"), width: 1 },
          values: (_, steps) => steps.map(scale.label),
        },
      ],
      series: [
        {},
        ...series.map((_, place) => {
          const stroke = () => colour(colours[place]);
          const isDotted = series[place] === plot.dotted;
          return {
            stroke,
            width: isDotted ? 0 : 1.5,
            points: { show: isDotted || rows.length < 150, size: 4, fill: stroke },
          };
        }),
      ],
      hooks: {
        drawAxes: [(own) => drawMarks(own, plot, chosen)],
        setCursor: [(own) => describe(own.cursor.idx ?? undefined)],
      },
    },
    [
      rows.map((_, place) => place),
      ...series.map((_, place) => rows.map((row) => (row[place] === null ? null : scale.place(row[place])))),
    ],
    canvas,
  );
  chart.over.addEventListener("click", (event) => {
    const place = chart.posToIdx(event.offsetX);
    const near = plot.origins?.find((origin) => Math.abs(chart.valToPos(origin, "x") - event.offsetX) < 6);
    plot.choose?.(near ?? place);
  });
  const sizing = new ResizeObserver(() =>
    requestAnimationFrame(() => chart.setSize({ width: holder.clientWidth, height })),
  );
  sizing.observe(holder);
  const theme = matchMedia("(prefers-color-scheme: dark)");
  theme.onchange = () => chart.redraw();
  return {
    mark(place) {
      chosen = place;
      describe();
      requestAnimationFrame(() => chart.redraw());
    },
    release() {
      theme.onchange = null;
      sizing.disconnect();
      chart.destroy();
    },
  };
}

/** @type {(amount: number | null, unit: string) => string} */
function amountText(amount, unit) {
  if (amount === null) return "unknown";
  if (unit === "s") return amount < 1 ? `${+(amount * 1000).toPrecision(3)} ms` : `${+amount.toPrecision(3)} s`;
  return amount && amount < 0.001 ? amount.toExponential(1) : String(+amount.toPrecision(3));
}

/** @param {Bars} bars */
export function barChart({ title, unit, series, rows }) {
  const longest = rows.reduce((most, [, ...amounts]) => Math.max(most, ...amounts.map(Number)), 0) || 1;
  const lines = rows.map(([name, ...amounts]) =>
    html(
      "div",
      { class: "bar-row" },
      keepingEnd(name),
      amounts.map((amount, place) => [
        html("i", { style: `--tone:var(${SERIES_COLOURS[place]});width:${(100 * Number(amount)) / longest}%` }),
        html("span", { class: "amount" }, amountText(amount, unit)),
      ]),
    ),
  );
  const legend = series.length > 1 && html("p", { class: "legend" }, legendOf(series));
  return html("section", { class: "bars" }, html("h2", {}, title), legend, firstFew(lines, BARS_SHOWN));
}
