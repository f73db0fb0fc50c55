// What the overview and a job's page both show.

const NEARLY_FULL = 0.9;
const TRIALS_NAMED = 5;
const TRIALS_DRAWN = 40;

/** @param {number} used @param {number} limit */
function memoryCell(used, limit) {
  const share = used / limit;
  const tone = share >= NEARLY_FULL ? "bad" : share >= 0.75 ? "warn" : "plain";
  return [bar(share, tone), `${formatBytes(used)} of ${formatBytes(limit)}`];
}

/** @param {Job} job */
function hasEnded(job) {
  return !["waiting", "running", "paused"].includes(job.state);
}

/** @param {NonNullable<Job["progress"]>} progress */
function progressText({ done, total, unit }) {
  if (unit === "bytes") return `${formatBytes(done)} of ${formatBytes(total)}`;
  return `${formatCount(done)} of ${formatCount(total)} ${unit}`;
}

/** @param {StoreUsage} usage */
function requestCount(usage) {
  return sum(Object.values(usage.requests), (count) => count);
}

/** @param {StoreUsage | undefined} usage */
function storagePanel(usage) {
  if (usage === undefined)
    return emptyState("No requests to an object store. Local files need none.");
  const { list = 0, read = 0, write = 0, delete: deletions = 0 } = usage.requests;
  return facts([
    ["Listings", formatCount(list)],
    ["Reads", `${formatCount(read)}, for ${formatBytes(usage.bytes_read)}`],
    ["Writes", `${formatCount(write)}, for ${formatBytes(usage.bytes_written)}`],
    ["Deletions", formatCount(deletions)],
    ["Retries", formatCount(usage.retries)],
    ["Cost", `${formatCost(usage.cost_usd ?? 0)} for the requests, at list prices`],
  ]);
}

/** @typedef {{time: string, level: string, about?: Content, text: string}} LogEntry */

/** @param {string} id of the panel @param {LogEntry[]} entries oldest first */
function showLog(id, entries) {
  const onlyProblems = inputById(`${id}-problems`).checked;
  const shown = entries.filter((entry) => !onlyProblems || entry.level !== "info").reverse();
  const lines = shown.map(({ time, level, about, text }) =>
    make(
      `li.${level}`,
      make("time", time),
      make("span", level !== "info" && make("b", `${level}: `), about, about && ": ", text),
    ),
  );
  const nothing = emptyState(onlyProblems ? "No warnings or errors." : "Nothing has happened yet.");
  fill(id, lines.length > 0 ? make("ol.log", ...lines) : nothing);
}

/** @param {Timeline} timeline @param {number} origin @param {(lane: Lane) => number[]} figures */
function laneLines(timeline, origin, figures) {
  return timeline.lanes.map((lane) => ({
    label: lane.name,
    // Lines share one list of times, which stays short if they fall on a grid.
    xs: lane.samples.at_ms.map((ms) => origin + Math.floor(ms / 500) / 2),
    ys: figures(lane),
  }));
}

/** @param {Timeline} timeline @param {number} origin @returns {[number, number]} */
function extentOf(timeline, origin) {
  return [origin + timeline.from_ms / 1000, origin + (timeline.to_ms + 1) / 1000];
}

class MemoryChart extends LineChart {
  /** @param {HTMLElement} parent @param {Axis} xAxis */
  constructor(parent, xAxis) {
    super(parent, xAxis, { format: formatBytes, steps: BYTE_STEPS, fromZero: true });
  }

  /** @param {Timeline} timeline @param {number} origin */
  showLanes(timeline, origin) {
    /** @type {Line[]} */
    const lines = laneLines(timeline, origin, (lane) => lane.samples.memory_bytes);
    const extent = extentOf(timeline, origin);
    const peak = Math.max(...timeline.lanes.flatMap((lane) => lane.samples.memory_bytes));
    const limit = Math.min(...timeline.lanes.map((lane) => lane.memory_limit_bytes));
    const differ = timeline.lanes.some((lane) => lane.memory_limit_bytes !== limit);
    const label = differ ? "lowest limit" : "limit";
    // A limit far above would flatten the lines.
    const ys = peak >= limit / 5 ? [limit, limit] : [null, null];
    const named = ys[0] ? label : `${label}: ${formatBytes(limit)}, off the chart`;
    this.show([...lines, { label: named, xs: extent, ys, colour: "bad", isDashed: true }], extent);
  }
}

/** A chart for each metric, with a line for each set of rows or, when tuning, for each trial. */
class CurveCharts {
  /** @type {Map<string, LineChart>} */
  charts = new Map();
  drawn = "";

  /** @param {HTMLElement} parent */
  constructor(parent) {
    this.parent = parent;
  }

  /** @param {Course} course */
  static linesByMetric(course) {
    /** @type {Map<string, Line[]>} */
    const groups = new Map();
    const add = (/** @type {string} */ title, /** @type {Line} */ line) =>
      groups.set(title, [...(groups.get(title) ?? []), line]);
    for (const [key, curve] of course.curves.get(-1) ?? []) {
      const [set, ...metric] = key.split("-");
      const sets = groups.get(metric.join("-"))?.filter((line) => !line.label.startsWith("train-"));
      const colour = `series-${set === "train" ? 1 : sets?.length ? (sets.length + 1) % SERIES_COLOURS : 0}`;
      add(metric.join("-"), { label: key, colour, ...curve });
    }
    const ranked = course.leaderboard().slice(0, TRIALS_DRAWN);
    const lines = ranked.map(({ trial, state }, place) => ({
      trial,
      label: `trial ${trial}`,
      ...(place < TRIALS_NAMED || state === "running"
        ? { colour: `series-${place % SERIES_COLOURS}` }
        : { colour: "barrier", isUnlisted: true }),
    }));
    // The last line is painted on top.
    for (const { trial, ...line } of [
      ...lines.filter((line) => "isUnlisted" in line),
      ...lines.filter((line) => !("isUnlisted" in line)),
    ])
      for (const [key, curve] of course.curves.get(trial) ?? []) add(key, { ...line, ...curve });
    return groups;
  }

  /** @param {Course} course @param {HTMLElement} whenEmpty */
  show(course, whenEmpty) {
    const version = `${course.job} ${course.next} ${course.curves.size} ${darkScheme.matches}`;
    if (version === this.drawn && this.charts.size > 0) return;
    this.drawn = version;
    const groups = CurveCharts.linesByMetric(course);
    if ([...groups.keys()].join() !== [...this.charts.keys()].join() || groups.size === 0) {
      for (const chart of this.charts.values()) chart.showEmpty(whenEmpty);
      this.charts.clear();
      if (groups.size === 0) return fill(this.parent, whenEmpty);
      this.parent.replaceChildren();
      for (const metric of groups.keys()) this.charts.set(metric, this.addChart(metric));
    }
    for (const [metric, lines] of groups) {
      const first = Math.min(...lines.map((line) => line.xs[0]));
      const last = Math.max(first + 1, ...lines.map((line) => line.xs[line.xs.length - 1]));
      this.charts.get(metric)?.show(lines, [first, last]);
    }
  }

  /** @param {string} metric */
  addChart(metric) {
    const box = make("div");
    const better = isMaximised(metric) || isMaximised(`-${metric}`) ? "higher" : "lower";
    this.parent.append(
      make("figure", make("figcaption", make("b", metric), ` by round; ${better} is better`), box),
    );
    return new LineChart(
      box,
      { format: formatCount, steps: WHOLE_STEPS, space: 60 },
      { format: formatScore },
    );
  }
}
