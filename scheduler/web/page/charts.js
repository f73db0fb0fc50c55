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
const elapsedAxis = { format: formatElapsed, steps: TIME_STEPS, space: 80 };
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

/** @type {Record<string, [number, number]>} */
const KEY_STEPS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  PageUp: [-10, 0],
  PageDown: [10, 0],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};

/** @param {number} value @param {number} low @param {number} high wins over `low` only if it is above */
function clamp(value, low, high) {
  return Math.max(Math.min(value, high), low);
}

/** A plot that follows its box and the colour scheme, zooms by dragging, and explains the place
 * that the pointer or the arrow keys have reached. */
class Chart {
  /** The one whose tip is shown. @type {Chart | undefined} */
  static explaining;

  /** A finger leaves no chart as a mouse does, so other things have to end a tip. */
  static hideTip() {
    Chart.explaining?.plot?.setCursor({ left: -10, top: -10 });
    Chart.explaining = undefined;
    showIf("tip", false);
  }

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
  /** Where the keys have got to: a place along the axis, and a lane. */
  place = { index: -1, lane: 0 };

  /** @param {HTMLElement} parent @param {Axis} xAxis */
  constructor(parent, xAxis) {
    this.xAxis = xAxis;
    this.box = withAttributes(make("div.plot"), { role: "application" });
    this.note = make("div");
    this.legend = make("div.legend");
    parent.replaceChildren(this.note, this.box, this.legend);
    this.observers = [
      new ResizeObserver(() => requestAnimationFrame(() => this.fitWidth())),
      new IntersectionObserver((entries) => {
        this.isInView = entries[entries.length - 1].isIntersecting;
        if (this.isInView && this.isStale) this.redraw?.();
      }),
    ];
    for (const observer of this.observers) observer.observe(this.box);
    this.box.addEventListener("dblclick", () => this.zoomTo(undefined));
    this.box.addEventListener("keydown", (event) => this.onKey(event));
    this.box.addEventListener("blur", Chart.hideTip);
  }

  close() {
    this.showEmpty(make("div"));
    for (const observer of this.observers) observer.disconnect();
  }

  /** @param {string} description */
  describe(description) {
    this.box.tabIndex = 0;
    this.box.ariaLabel = `${inert(description)}. The arrow keys read its values.`;
  }

  /** Moves `place`. @param {Plot} _plot @param {number} _along @param {number} _across @returns {{left: number, top: number} | undefined} */
  step(_plot, _along, _across) {
    return undefined;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const steps = KEY_STEPS[event.key];
    if (!steps || !this.plot) return;
    event.preventDefault();
    if (this.zoom) this.zoomTo(undefined);
    const position = this.step(this.plot, ...steps);
    if (position) this.plot.setCursor(position);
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
    if (Chart.explaining === this) Chart.hideTip();
    this.box.removeAttribute("tabindex");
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
    if (left < 0 && Chart.explaining !== this) return;
    const lines = left < 0 ? [] : this.explain(plot, left, top);
    Chart.explaining = lines.length > 0 ? this : undefined;
    showIf("tip", Chart.explaining);
    fill(tip, ...lines.map((line) => make("div", line)));
    const area = plot.over.getBoundingClientRect();
    const { clientWidth, clientHeight } = document.documentElement;
    tip.style.left = `${clamp(area.left + left + 14, 0, clientWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${clamp(area.top + top + 14, 0, clientHeight - tip.offsetHeight - 8)}px`;
  }
}

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {number[]} xs ascending
 * @property {(number | null)[]} ys
 * @property {(number | null)[]} [spreads] drawn as a band on both sides
 * @property {string} [colour] by default, the next in turn
 * @property {boolean} [isDashed]
 * @property {boolean} [isUnlisted] in the legend
 */

/** The upper and the lower edge. @param {Line} line @returns {import("uplot").AlignedData[]} */
function bandEdges({ xs, ys, spreads }) {
  if (!spreads) return [];
  return [1, -1].map((side) => [
    xs,
    ys.map((y, i) => (y == null ? null : y + side * (spreads[i] ?? 0))),
  ]);
}

/** @param {Plot} _plot @param {string[] | null} labels */
function widthOfLabels(_plot, labels) {
  return Math.max(68, 16 + 7.5 * Math.max(0, ...(labels ?? []).map((label) => label.length)));
}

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
    this.describe(`Chart of ${listed.map((line) => line.label).join(", ")}`);
    this.extent = extent;
    this.lines = lines;
    this.draw(
      JSON.stringify(
        lines.map((line) => [line.label, line.colour, line.xs.length === 1, !line.spreads]),
      ),
      () => this.options(lines),
      () =>
        uPlot.join([
          ...lines.map((line) => /** @type {import("uplot").AlignedData} */ ([line.xs, line.ys])),
          ...lines.flatMap(bandEdges),
        ]),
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
    /** @type {import("uplot").Band[]} */
    const bands = lines
      .filter((line) => line.spreads)
      .map((line, index) => ({
        series: [1 + lines.length + 2 * index, 2 + lines.length + 2 * index],
        fill: `${colour(line.colour)}33`,
      }));
    const edge = () => ({ stroke: "transparent", points: { show: false } });
    /** @type {import("uplot").Range.Function} */
    const fromZero = (_, __, highest) => [0, (highest || 1) * 1.1];
    return {
      height: 220,
      series: [{}, ...series, ...bands.flatMap(() => [edge(), edge()])],
      bands,
      scales: this.yAxis.fromZero ? { y: { range: fromZero } } : {},
      axes: [{ ...axisOptions(this.yAxis), size: widthOfLabels }],
    };
  }

  /** @param {Plot} plot @param {number} along */
  step(plot, along) {
    const xs = plot.data[0];
    this.place.index = clamp(this.place.index + along, 0, xs.length - 1);
    return { left: Math.max(plot.valToPos(xs[this.place.index], "x"), 0), top: 0 };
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
        : [{ line, at: line.xs[index], y, spread: line.spreads?.[index] }];
    });
    if (found.length === 0) return [];
    const entries = found
      .sort((a, b) => Number(a.line.isUnlisted ?? 0) - Number(b.line.isUnlisted ?? 0) || b.y - a.y)
      .map(({ line, y, spread }) => {
        const value = spread == null ? this.yAxis.format(y) : formatScoreAndSpread(y, spread);
        return legendEntry(line.colour, `${line.label}: ${value}`);
      });
    return [make("b", this.xAxis.format(found[0].at)), ...entries.slice(0, 12)];
  }
}

addEventListener("scroll", Chart.hideTip, true);
addEventListener("pointerdown", Chart.hideTip);
addEventListener("keydown", ({ key }) => key === "Escape" && Chart.hideTip());
