// Scores by round: a chart for each metric.

const TRIALS_NAMED = 5;

/** @typedef {Map<string, {higherIsBetter: boolean, lines: Line[]}>} LinesByMetric */

/** @param {LinesByMetric} groups @param {string} title @param {Curve} curve @param {Omit<Line, "xs" | "ys">} look */
function addCurve(groups, title, curve, look) {
  const group = groups.get(title) ?? { higherIsBetter: curve.higher_is_better, lines: [] };
  groups.set(title, group);
  const spreads = look.isUnlisted ? undefined : curve.spreads;
  group.lines.push({ ...look, xs: curve.rounds, ys: curve.scores, spreads });
}

/**
 * A line for each set of rows or, in a search, for each of the better trials.
 * @param {Course} course
 */
function linesOfJob({ curves, trials }) {
  /** @type {LinesByMetric} */
  const groups = new Map();
  for (const curve of curves.filter(({ trial }) => trial === undefined)) {
    const [set, ...rest] = curve.metric.split("-");
    const title = rest.join("-");
    const others = groups.get(title)?.lines.filter(({ label }) => !label.startsWith("train-"));
    const series = set === "train" ? 1 : others?.length ? (others.length + 1) % SERIES_COLOURS : 0;
    addCurve(groups, title, curve, { label: curve.metric, colour: `series-${series}` });
  }
  const looks = trials.map(({ trial, state }, place) => {
    const isUnlisted = place >= TRIALS_NAMED && state !== "running";
    const colour = isUnlisted ? "barrier" : `series-${place % SERIES_COLOURS}`;
    return { trial, label: `trial ${trial}`, colour, isUnlisted };
  });
  // The last line is painted on top.
  for (const look of looks.toSorted((a, b) => Number(b.isUnlisted) - Number(a.isUnlisted)))
    for (const curve of curves)
      if (curve.trial === look.trial) addCurve(groups, curve.metric, curve, look);
  return groups;
}

/** Tells a job from the one that had its number under an earlier scheduler. @param {Job} job */
function identityOf(job) {
  return `${job.job}@${job.submitted_ms}`;
}

class CurveCharts {
  /** @type {Map<string, LineChart>} */
  charts = new Map();
  subject = "";
  drawn = "";

  /** @param {HTMLElement} parent */
  constructor(parent) {
    this.parent = parent;
  }

  /** @param {Job[]} jobs whose curves these are @param {() => LinesByMetric} lines @param {HTMLElement} whenEmpty */
  show(jobs, lines, whenEmpty) {
    const subject = jobs.map(identityOf).join();
    const version = `${subject} ${jobs.map((job) => job.next_event)} ${darkScheme.matches}`;
    if (version === this.drawn && this.charts.size > 0) return;
    const groups = lines();
    const areSame = [...groups.keys()].join() === [...this.charts.keys()].join();
    if (subject !== this.subject || !areSame || groups.size === 0)
      this.startOver(groups, whenEmpty);
    this.subject = subject;
    this.drawn = version;
    for (const [metric, { lines }] of groups) {
      const first = Math.min(...lines.map((line) => line.xs[0]));
      const last = Math.max(first + 1, ...lines.map((line) => line.xs[line.xs.length - 1]));
      this.charts.get(metric)?.show(lines, [first, last]);
    }
  }

  /** @param {LinesByMetric} groups @param {HTMLElement} whenEmpty */
  startOver(groups, whenEmpty) {
    for (const chart of this.charts.values()) chart.close();
    this.charts.clear();
    if (groups.size === 0) return fill(this.parent, whenEmpty);
    this.parent.replaceChildren();
    const rounds = { format: formatCount, steps: WHOLE_STEPS, space: 60 };
    for (const [metric, { higherIsBetter }] of groups) {
      const box = make("div");
      const remark = ` by round; ${higherIsBetter ? "higher" : "lower"} is better`;
      this.parent.append(make("figure", make("figcaption", make("b", metric), remark), box));
      this.charts.set(metric, new LineChart(box, rounds, { format: formatScore }));
    }
  }
}
