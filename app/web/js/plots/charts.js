// SVG charts: responsive sizing, axes, legends, histograms and line plots.

import { h, setChildren, svg } from "../dom.js";
import { formatNumber } from "../format.js";

export const MARGIN = { top: 18, right: 12, bottom: 44, left: 60 };

/** Calls `renderPlot(width)` whenever the width changes, so that the font size is independent of the screen size. */
export function createResponsivePlot(renderPlot) {
  const element = h("div.plot");
  let renderedWidth = 0;
  new ResizeObserver(([{ contentRect }]) => {
    const width = Math.floor(contentRect.width);
    // Defer to the next frame, since rendering changes the observed element's height.
    if (width && width !== renderedWidth)
      requestAnimationFrame(() => setChildren(element, renderPlot((renderedWidth = width))));
  }).observe(element);
  return element;
}

/** Returns round tick values from 0 to at least `maxValue`, at least `minStep` apart. */
export function computeTicks(maxValue, minStep) {
  const power = 10 ** Math.floor(Math.log10(maxValue / 5));
  const step = Math.max(minStep, power * [1, 2, 5, 10].find((factor) => maxValue / (factor * power) <= 5));
  return Array.from({ length: Math.ceil(maxValue / step) + 1 }, (_, index) => Number((index * step).toPrecision(6)));
}

export const formatTick = (value) =>
  value >= 10_000
    ? value.toLocaleString("en", { notation: "compact" })
    : value < 1
      ? String(value)
      : formatNumber(value);

/** Renders an SVG with axes. `renderMarks(scaleX, scaleY)` renders the data. The scales map values to pixels. */
export function renderAxes({ width, height, description, xTitle, xMax, xTicks, yTitle, yTicks }, renderMarks) {
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const scaleX = (value) => left + ((right - left) * value) / xMax;
  const scaleY = (value) => bottom - ((bottom - top) * value) / yTicks.at(-1);
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": description },
    yTicks.map((value) => [
      svg(value ? "line.rule" : "line.axis", { x1: left, x2: right, y1: scaleY(value), y2: scaleY(value) }),
      svg("text.end", { x: left - 8, y: scaleY(value) }, formatTick(value)),
    ]),
    xTicks.map(([value, label]) => svg("text.middle", { x: scaleX(value), y: bottom + 13 }, label)),
    svg("text.middle.title", { x: (left + right) / 2, y: height - 9 }, xTitle),
    svg("text.middle.title", { transform: `translate(8 ${(top + bottom) / 2}) rotate(-90)` }, yTitle),
    renderMarks(scaleX, scaleY),
  );
}

export const renderLegend = (series) =>
  h(
    "ul.legend",
    series.map(({ styleClass, name, dots }) => h(`li.${styleClass}`, { class: dots && "dots" }, name)),
  );

const CHARACTER_WIDTH_PIXELS = 6.5;

export function renderHistogram(bins, xTitle, yTitle) {
  // The service omits empty bins. Insert one null slot for each run of them.
  const slots = bins.flatMap((bin, index) => (index && bin.low > bins[index - 1].high + 1 ? [null, bin] : [bin]));
  const formatRange = ({ low, high }) => (low === high ? `${low}` : `${formatNumber(low)}–${formatNumber(high)}`);
  const formatBinLabel = ({ low, high }) => (low === high ? `${low}` : `≤${high}`);
  const description = `${yTitle} by ${xTitle.toLowerCase()}. ${bins.map((bin) => `${formatRange(bin)}: ${bin.count}`).join(", ")}`;
  const yTicks = computeTicks(Math.max(2, ...bins.map((bin) => bin.count)), 1);

  return createResponsivePlot((width) => {
    const slotWidth = (width - MARGIN.left - MARGIN.right) / slots.length;
    let lastLabelEnd = -Infinity;
    const xTicks = slots.flatMap((bin, index) => {
      const halfLabelWidth = bin && (formatBinLabel(bin).length * CHARACTER_WIDTH_PIXELS) / 2 + 3;
      if (!bin || index * slotWidth - halfLabelWidth < lastLabelEnd) return [];
      lastLabelEnd = index * slotWidth + halfLabelWidth;
      return [[index + 0.5, formatBinLabel(bin)]];
    });
    const createBarRenderer = (scaleX, scaleY) => (bin, index) => {
      if (!bin) return null;
      const [height, countLabel] = [Math.max(1.5, scaleY(0) - scaleY(bin.count)), formatTick(bin.count)];
      const barWidth = Math.min(slotWidth * 0.76, 56);
      return svg(
        bin.low === bin.high ? "g.bin" : "g.bin.wide",
        svg("title", `${formatRange(bin)}: ${formatNumber(bin.count)}`),
        svg("rect", { x: scaleX(index + 0.5) - barWidth / 2, y: scaleY(0) - height, width: barWidth, height, rx: 2 }),
        svg("text.middle", { x: scaleX(index + 0.5), y: scaleY(0) - height - 9 }, countLabel),
      );
    };
    const axes = { xTitle, xMax: slots.length, xTicks, yTitle, yTicks };
    return renderAxes({ width, height: 250, description, ...axes }, (scaleX, scaleY) =>
      slots.map(createBarRenderer(scaleX, scaleY)),
    );
  });
}

/**
 * Each series is `{ name, styleClass, points, dots }`. A point is `[x, y]`, or with `dots` `[x, y, fraction,
 * tooltip]`, where `fraction` determines the dot's area. `minSteps` has the smallest tick spacing of the x and y axes.
 */
export function renderLinePlot({ description, xTitle, yTitle, series, minSteps = [0.25, 0.25] }) {
  const getMaxValue = (axis) =>
    series.flatMap(({ points }) => points).reduce((max, point) => Math.max(max, point[axis]), minSteps[axis]);
  const [xValues, yTicks] = minSteps.map((minStep, axis) => computeTicks(getMaxValue(axis), minStep));
  const axes = {
    xTitle,
    xMax: xValues.at(-1),
    xTicks: xValues.map((value) => [value, formatTick(value)]),
    yTitle,
    yTicks,
  };
  function renderSeries(scaleX, scaleY, { styleClass, points, dots }) {
    const renderDot = ([x, y, fraction, tooltip]) =>
      svg("circle", { cx: scaleX(x), cy: scaleY(y), r: 2.5 + 9 * Math.sqrt(fraction) }, svg("title", tooltip));
    const renderLine = () => svg("polyline", { points: points.map(([x, y]) => `${scaleX(x)},${scaleY(y)}`).join(" ") });
    return svg(`g.series.${styleClass}`, dots ? points.map(renderDot) : renderLine());
  }
  const renderPlot = (width) =>
    renderAxes({ width, height: Math.min(300, Math.max(240, width * 0.85)), description, ...axes }, (scaleX, scaleY) =>
      series.toReversed().map((dataSeries) => renderSeries(scaleX, scaleY, dataSeries)),
    );
  return [createResponsivePlot(renderPlot), renderLegend(series)];
}
