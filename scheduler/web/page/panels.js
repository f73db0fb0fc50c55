// What the overview and a job's page both show.

const NEARLY_FULL = 0.9;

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

/** @param {Job} job */
function tagList({ tags }) {
  return tags && make("div.tags", ...tags.map((tag) => make("span.tag", tag)));
}

/** @param {NonNullable<Job["progress"]>} progress */
function progressText({ done, total, unit }) {
  if (unit === "bytes") return `${formatBytes(done)} of ${formatBytes(total)}`;
  return `${formatCount(done)} of ${formatCount(total)} ${unit}`;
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

/** @typedef {{time: string, level: string, about?: Content, text: string}} ShownEntry */

/** @param {string} id of the panel @param {ShownEntry[]} entries oldest first */
function showLog(id, entries) {
  const onlyProblems = inputById(`${id}-problems`).checked;
  const shown = entries.filter((entry) => !onlyProblems || entry.level !== "info").reverse();
  const lines = shown.map(({ time, level, about, text }) =>
    withKey(
      make(
        `li.${level}`,
        make("time", time),
        make("span", level !== "info" && make("b", `${level}: `), about, about && ": ", text),
      ),
      `${time} ${text.slice(0, 80)}`,
    ),
  );
  const nothing = emptyState(onlyProblems ? "No warnings or errors." : "Nothing has happened yet.");
  fill(id, lines.length > 0 ? make("ol.log", ...lines) : nothing);
}

/**
 * @param {Timeline} timeline
 * @param {number} origin
 * @param {(lane: Lane) => number[]} figures
 * @param {number[]} gaps times in milliseconds across which no line is drawn
 */
function laneLines(timeline, origin, figures, gaps = []) {
  return timeline.lanes.map((lane) => {
    // Lines share one list of times, which stays short if they fall on a grid.
    const points = [
      ...figures(lane).map((y, i) => ({ x: Math.floor(lane.samples.at_ms[i] / 500) / 2, y })),
      ...gaps.map((ms) => ({ x: Math.floor(ms / 500) / 2 - 0.25, y: null })),
    ].sort((a, b) => a.x - b.x);
    return {
      label: lane.name,
      xs: points.map(({ x }) => origin + x),
      ys: points.map(({ y }) => y),
    };
  });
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

  /** @param {Timeline} timeline @param {number} origin @param {number[]} [gaps] */
  showLanes(timeline, origin, gaps) {
    /** @type {Line[]} */
    const lines = laneLines(timeline, origin, (lane) => lane.samples.memory_bytes, gaps);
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
