// The task stream: a lane for each worker, with a bar for each thing it did.

/** By colour: what the legend calls it, and the tasks and phases that it stands for. Some are
 * only in timelines of release 0.1. */
const KINDS_OF_WORK = {
  wait: { label: "wait for workers", works: ["wait"] },
  down: { label: "scheduler down", works: ["down"] },
  plan: {
    label: "plan",
    works: [
      "list",
      "prepare",
      "reach",
      "inventory",
      "spare_sources",
      "gpus",
      "load_checkpoint",
      "model",
      "recall",
      "check-output",
    ],
  },
  load: { label: "load", works: ["load", "read", "copy"] },
  barrier: { label: "wait at the barrier", works: ["barrier"] },
  bins: {
    label: "settle columns and bins",
    works: [
      "schema",
      "folds",
      "merge_summaries",
      "weigh",
      "merge_weights",
      "scales",
      "sample",
      "merge_samples",
      "cuts",
      "pack",
      "merge_senders",
      "unpack",
      "group",
      "settle",
      "survey",
      "move",
    ],
  },
  build: { label: "build the matrix", works: ["matrix"] },
  train: { label: "train", works: ["train"] },
  recover: { label: "recover", works: ["recover"] },
  handover: { label: "hand over", works: ["hand over"] },
};
const LANE_PIXELS = 26;
const ROWS_PER_LANE_MAX = 8;

/** A timeline of release 0.1 gives no cause. @param {NonNullable<Lane["left"]>} left */
function leavingOf({ cause }) {
  if (cause === "lost") return { word: "lost", sign: "✕", colour: "bad" };
  return { word: cause === "drained" ? "drained" : "left", sign: "○", colour: "faint" };
}

/** @param {Span} span @returns {{colour: string, label: string}} */
function lookOf(span) {
  if (span.state === "failed") return { colour: "bad", label: "failed" };
  for (const [name, kind] of Object.entries(KINDS_OF_WORK))
    if (span.job !== undefined && kind.works.includes(span.work))
      return { colour: name, label: kind.label };
  const hash =
    [...span.work].reduce((total, letter) => total * 31 + letter.charCodeAt(0), 7) % 1009;
  return { colour: `series-${4 + (hash % 4)}`, label: span.work };
}

/**
 * Spans that overlap go on rows of their own.
 * @param {Span[]} spans
 */
function stack(spans) {
  /** @type {number[]} */
  const ends = [];
  const placed = spans
    .toSorted((a, b) => a.from_ms - b.from_ms || a.to_ms - b.to_ms)
    .map((span) => {
      let row = ends.findIndex((end) => end <= span.from_ms);
      if (row < 0)
        row = ends.length < ROWS_PER_LANE_MAX ? ends.length : ends.indexOf(Math.min(...ends));
      ends[row] = span.to_ms;
      return { span, row, rows: 1, colour: lookOf(span).colour };
    });
  // A bar is as tall as the crowd around it allows.
  let group = /** @type {typeof placed} */ ([]);
  let groupEnd = -Infinity;
  const close = () => {
    const rows = Math.max(...group.map((bar) => bar.row)) + 1;
    for (const bar of group) bar.rows = rows;
    group = [];
  };
  for (const bar of placed) {
    if (bar.span.from_ms >= groupEnd) close();
    group.push(bar);
    groupEnd = Math.max(groupEnd, bar.span.to_ms);
  }
  close();
  return placed;
}

/** @typedef {Pick<Lane, "name" | "spans" | "left">} StreamLane */

class StreamChart extends Chart {
  /** @type {(StreamLane & {bars: ReturnType<typeof stack>})[]} */
  lanes = [];
  origin = 0;

  /** @param {StreamLane[]} lanes @param {Timeline} timeline @param {number} origin in seconds */
  show(lanes, timeline, origin) {
    this.lanes = lanes.map((lane) => ({ ...lane, bars: stack(lane.spans) }));
    this.origin = origin;
    this.extent = extentOf(timeline, origin);
    this.showLegend(timeline);
    this.draw(
      JSON.stringify(lanes.map((lane) => lane.name)),
      () => this.options(),
      () => [this.extent, [null, null]],
    );
  }

  /** @param {number} milliseconds */
  seconds(milliseconds) {
    return this.origin + milliseconds / 1000;
  }

  /** @param {Timeline} timeline */
  showLegend(timeline) {
    const looks = this.lanes.flatMap((lane) => lane.spans.map(lookOf));
    const order = Object.keys(KINDS_OF_WORK).reverse();
    const byLabel = new Map(
      looks
        .sort((a, b) => order.indexOf(b.colour) - order.indexOf(a.colour))
        .map((look) => [look.label, look.colour]),
    );
    const leavings = new Map(
      this.lanes.flatMap(({ left }) => (left ? [[leavingOf(left).word, leavingOf(left)]] : [])),
    );
    const shown = timeline.lanes.length;
    fill(
      this.legend,
      ...[...byLabel].slice(0, 16).map(([label, name]) => legendEntry(name, label)),
      ...[...leavings.values()].map(({ word, sign, colour }) =>
        make("span", make(`b.${colour}`, `${sign} `), `worker ${word}`),
      ),
      shown < timeline.workers &&
        make("span", `${shown} of ${formatCount(timeline.workers)} workers: the busiest`),
    );
    this.describe(`Task stream of ${this.lanes.map((lane) => lane.name).join(", ")}`);
  }

  /** @returns {Partial<PlotOptions> & {height: number}} */
  options() {
    const letters = this.box.clientWidth < 600 ? 9 : 22;
    const names = this.lanes.map(({ name }) =>
      inert(name.length > letters ? `…${name.slice(1 - letters)}` : name),
    );
    const axis = {
      ...axisOptions({ format: (middle) => names[Math.floor(middle)] }),
      stroke: colour("text"),
      grid: { show: false },
      splits: () => names.map((_, index) => index + 0.5),
      size: Math.max(68, 12 + 7.5 * Math.max(...names.map((name) => name.length))),
    };
    return {
      height: names.length * LANE_PIXELS + 36,
      scales: { y: { range: [0, names.length], dir: -1 } },
      axes: [axis],
      hooks: { draw: [(plot) => this.paint(plot)] },
    };
  }

  /** @param {Plot} plot */
  paint(plot) {
    const { ctx, bbox } = plot;
    const pixel = uPlot.pxRatio;
    const x = (/** @type {number} */ ms) => plot.valToPos(this.seconds(ms), "x", true);
    const height = bbox.height / this.lanes.length;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width + 8 * pixel, bbox.height);
    ctx.clip();
    this.lanes.forEach((lane, index) => {
      const top = bbox.top + index * height + 3 * pixel;
      const room = height - 6 * pixel;
      for (const { span, row, rows, colour: name } of lane.bars) {
        const left = Math.round(x(span.from_ms));
        const width = Math.max(Math.round(x(span.to_ms)) - left - pixel, pixel);
        ctx.fillStyle = colour(name);
        ctx.fillRect(
          left,
          top + (row * room) / rows,
          width,
          room / rows - (rows > 1 ? pixel / 2 : 0),
        );
      }
      if (lane.left)
        this.paintLeaving(ctx, lane.left, x(lane.left.at_ms) + 7 * pixel, top + room / 2);
    });
    ctx.restore();
  }

  /** @param {CanvasRenderingContext2D} context @param {NonNullable<Lane["left"]>} left @param {number} x @param {number} y */
  paintLeaving(context, left, x, y) {
    const arm = 5 * uPlot.pxRatio;
    context.strokeStyle = colour(leavingOf(left).colour);
    context.lineWidth = 2.5 * uPlot.pxRatio;
    context.beginPath();
    if (left.cause !== "lost") context.arc(x, y, arm, 0, 2 * Math.PI);
    else
      for (const slope of [1, -1]) {
        context.moveTo(x - arm, y - slope * arm);
        context.lineTo(x + arm, y + slope * arm);
      }
    context.stroke();
  }

  /** @param {Plot} plot @param {number} along @param {number} across */
  step(plot, along, across) {
    const { place } = this;
    place.lane = clamp(place.lane + across, 0, this.lanes.length - 1);
    const { bars } = this.lanes[place.lane];
    place.index = clamp(place.index + along, 0, bars.length - 1);
    if (bars.length === 0) return undefined;
    const { span, row, rows } = bars[place.index];
    return {
      left: Math.max(plot.valToPos(this.seconds((span.from_ms + span.to_ms) / 2), "x"), 0),
      top: plot.valToPos(place.lane + (row + 0.5) / rows, "y"),
    };
  }

  /** @param {Plot} plot @param {number} left @param {number} top */
  explain(plot, left, top) {
    const depth = plot.posToVal(top, "y");
    const lane = this.lanes[Math.floor(depth)];
    const x = (/** @type {number} */ ms) => plot.valToPos(this.seconds(ms), "x");
    if (lane?.left && left >= x(lane.left.at_ms))
      return [make("b", lane.name), `left: ${lane.left.reason}`];
    const span = lane?.bars.findLast(
      ({ span, row, rows }) =>
        Math.floor((depth % 1) * rows) === row &&
        left >= x(span.from_ms) - 1 &&
        left <= x(span.to_ms) + 1,
    )?.span;
    if (span === undefined) return [];
    const details = [
      formatDuration((span.to_ms - span.from_ms) / 1000),
      span.tasks > 1 && counted(span.tasks, "task"),
      span.state !== "done" && span.state,
    ];
    return [
      make(
        "b",
        lookOf(span).colour === "bins" || span.state === "failed" ? span.work : lookOf(span).label,
      ),
      lane.name + (span.job ? `, job ${span.job}` : ""),
      details.filter(Boolean).join(", "),
    ];
  }
}
