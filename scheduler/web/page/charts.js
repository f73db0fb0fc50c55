// Charts, drawn by uPlot.

const SERIES_COLOURS = 8;
const TIME_STEPS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600,
  1800, 3600, 7200, 21600, 86400, 604800,
];
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((ten) => [ten, 2 * ten, 5 * ten]);
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** @type {Map<string, string>} */
const colours = new Map();
darkScheme.addEventListener("change", () => colours.clear());

/** @param {string} name of a variable in style.css */
function colour(name) {
  if (!colours.has(name))
    colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  return colours.get(name) ?? "";
}

/** @param {string} name of a colour @param {string} label */
function legendEntry(name, label) {
  const swatch = make("i");
  swatch.style.background = `var(--${name})`;
  return make("span", swatch, label);
}

/** @typedef {{format: (value: number) => string, steps?: number[], space?: number}} Axis */

/** @type {Axis} */
const elapsedAxis = { format: formatDuration, steps: TIME_STEPS, space: 80 };
/** @type {Axis} */
const clockAxis = { format: formatClock, steps: TIME_STEPS.filter((step) => step >= 1), space: 80 };

/** @param {Axis} axis @returns {import("uplot").Axis} */
function axisOptions(axis) {
  return {
    stroke: () => colour("faint"),
    font: "12px system-ui, sans-serif",
    grid: { stroke: () => colour("line"), width: 1 },
    ticks: { show: false },
    values: (_, splits) => splits.map((value) => axis.format(value)),
    ...(axis.steps && { incrs: axis.steps }),
    ...(axis.space && { space: axis.space }),
  };
}

/** A plot that follows its box and the colour scheme, zooms by dragging, and explains on hover. */
class Chart {
  /** @type {Plot | undefined} */
  plot;
  /** @type {[number, number]} */
  extent = [0, 1];
  /** @type {[number, number] | undefined} */
  zoom;
  /** @type {(() => void) | undefined} */
  redraw;
  shape = "";
  isStale = false;
  isInView = true;
  hasTip = false;

  /** @param {HTMLElement} parent @param {Axis} xAxis */
  constructor(parent, xAxis) {
    this.xAxis = xAxis;
    this.box = withAttributes(make("div.plot"), { role: "img" });
    this.note = make("div");
    this.legend = make("div.legend");
    parent.replaceChildren(this.note, this.box, this.legend);
    new ResizeObserver(() => requestAnimationFrame(() => this.fitWidth())).observe(this.box);
    new IntersectionObserver((entries) => {
      this.isInView = entries[entries.length - 1].isIntersecting;
      if (this.isInView && this.isStale) this.redraw?.();
    }).observe(this.box);
    this.box.addEventListener("dblclick", () => this.zoomTo(undefined));
  }

  fitWidth() {
    const width = this.box.clientWidth;
    if (width > 0 && width !== this.plot?.width) this.redraw?.();
  }

  /** @param {[number, number] | undefined} range */
  zoomTo(range) {
    this.zoom = range;
    this.redraw?.();
  }

  /** @param {HTMLElement} message shown instead of a plot */
  showEmpty(message) {
    this.plot?.destroy();
    this.plot = this.redraw = this.zoom = undefined;
    fill(this.note, message);
    fill(this.legend);
  }

  /**
   * @param {string} shape changes whenever `options` would
   * @param {() => Partial<PlotOptions> & {height: number}} options
   * @param {() => import("uplot").AlignedData} data
   */
  draw(shape, options, data) {
    this.redraw = () => {
      const width = this.box.clientWidth;
      const wanted = `${shape} ${width} ${darkScheme.matches}`;
      this.isStale = false;
      if (this.plot && wanted === this.shape) return this.plot.setData(data());
      this.plot?.destroy();
      this.shape = wanted;
      this.plot = new uPlot(this.complete(options(), width), data(), this.box);
    };
    fill(this.note);
    // Painting is most of what an open page costs.
    this.isStale = true;
    if (this.isInView || !this.plot) this.redraw();
  }

  /** @param {Partial<PlotOptions> & {height: number}} own @param {number} width @returns {PlotOptions} */
  complete(own, width) {
    const onSelect = (/** @type {Plot} */ plot) => {
      const { left, width } = plot.select;
      plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      if (width > 4) this.zoomTo([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
    };
    return {
      series: [{}, {}],
      ...own,
      width,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: true, setScale: false } },
      scales: { ...own.scales, x: { time: false, range: () => this.zoom ?? this.extent } },
      axes: [{ ...axisOptions(this.xAxis), size: 28 }, ...(own.axes ?? [])],
      hooks: { ...own.hooks, setSelect: [onSelect], setCursor: [(plot) => this.hover(plot)] },
    };
  }

  /** The lines of the tip at a place in the plot. @param {Plot} _plot @param {number} _left @param {number} _top @returns {Content[]} */
  explain(_plot, _left, _top) {
    return [];
  }

  /** @param {Plot} plot */
  hover(plot) {
    const { left = -1, top = -1 } = plot.cursor;
    const tip = byId("tip");
    if (left < 0 && !this.hasTip) return;
    const lines = left < 0 ? [] : this.explain(plot, left, top);
    this.hasTip = lines.length > 0;
    showIf("tip", this.hasTip);
    fill(tip, ...lines.map((line) => make("div", line)));
    const area = plot.over.getBoundingClientRect();
    const furthest = document.documentElement.clientWidth - tip.offsetWidth - 8;
    tip.style.left = `${Math.max(Math.min(area.left + left + 14, furthest), 0)}px`;
    tip.style.top = `${area.top + top + 14}px`;
  }
}

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {number[]} xs ascending
 * @property {(number | null)[]} ys
 * @property {string} [colour] by default, the next in turn
 * @property {boolean} [isDashed]
 * @property {boolean} [isUnlisted] in the legend
 */

class LineChart extends Chart {
  /** @type {(Line & {colour: string})[]} */
  lines = [];

  /** @param {HTMLElement} parent @param {Axis} xAxis @param {Axis & {fromZero?: boolean}} yAxis */
  constructor(parent, xAxis, yAxis) {
    super(parent, xAxis);
    this.yAxis = yAxis;
  }

  /** @param {Line[]} given @param {[number, number]} extent */
  show(given, extent) {
    const lines = given.map((line, index) => ({
      colour: `series-${index % SERIES_COLOURS}`,
      ...line,
    }));
    const listed = lines.filter((line) => !line.isUnlisted);
    const entries = listed.slice(0, 12).map((line) => legendEntry(line.colour, line.label));
    fill(this.legend, ...entries, listed.length > 12 && `and ${listed.length - 12} more`);
    this.box.ariaLabel = `Chart of ${listed.map((line) => line.label).join(", ")}`;
    this.extent = extent;
    this.lines = lines;
    this.draw(
      JSON.stringify(lines.map((line) => [line.label, line.colour, line.xs.length === 1])),
      () => this.options(lines),
      () => uPlot.join(lines.map((line) => [line.xs, line.ys])),
    );
  }

  /** @param {(Line & {colour: string})[]} lines @returns {Partial<PlotOptions> & {height: number}} */
  options(lines) {
    const series = lines.map((line) => ({
      stroke: colour(line.colour),
      width: line.isUnlisted || line.isDashed ? 1 : 2,
      dash: line.isDashed ? [6, 4] : [],
      points: { show: line.xs.length === 1, fill: colour(line.colour) },
    }));
    /** @type {import("uplot").Range.Function} */
    const fromZero = (_, __, highest) => [0, (highest || 1) * 1.1];
    return {
      height: 220,
      series: [{}, ...series],
      scales: this.yAxis.fromZero ? { y: { range: fromZero } } : {},
      axes: [{ ...axisOptions(this.yAxis), size: 68 }],
    };
  }

  /** @param {Plot} plot @param {number} left */
  explain(plot, left) {
    const x = plot.posToVal(left, "x");
    const reach = (this.extent[1] - this.extent[0]) / 50 + 0.5;
    const found = this.lines.flatMap((line) => {
      const after = line.xs.findIndex((at) => at >= x);
      let index = after < 0 ? line.xs.length - 1 : after;
      if (index > 0 && x - line.xs[index - 1] < line.xs[index] - x) index--;
      const y = line.ys[index];
      return y == null || Math.abs(line.xs[index] - x) > reach
        ? []
        : [{ line, at: line.xs[index], y }];
    });
    if (found.length === 0) return [];
    const entries = found
      .sort((a, b) => b.y - a.y)
      .map(({ line, y }) => legendEntry(line.colour, `${line.label}: ${this.yAxis.format(y)}`));
    return [make("b", this.xAxis.format(found[0].at)), ...entries.slice(0, 12)];
  }
}
