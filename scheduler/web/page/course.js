// A job's course so far, folded from its events.

const LOG_LINES_KEPT = 500;

/** @param {string} metric such as "valid-auc" */
function isMaximised(metric) {
  return /^[^-]*-(auc|map(?!e)|ndcg|pre|ams|interval-regression)/.test(metric);
}

/** @typedef {{xs: number[], ys: (number | null)[]}} Curve */

class Course {
  /** The number of the first event that it lacks. */
  next = 0;
  /** By trial (-1 outside tuning), then by metric. @type {Map<number, Map<string, Curve>>} */
  curves = new Map();
  /** @type {Map<number, Trial>} */
  trials = new Map();
  /** @type {{name: string, seconds: number}[]} */
  phases = [{ name: "wait", seconds: 0 }];
  /** @type {JobEvent[]} */
  log = [];
  /** "done" or "failed". @type {JobEvent | undefined} */
  end;

  /** @param {number} job */
  constructor(job) {
    this.job = job;
  }

  /** @param {JobEvent[]} events */
  take(events) {
    for (const event of events) {
      if (event.event === "round") this.takeRound(event);
      else if (event.event !== "checkpoint") this.log.push(event);
      if (event.event === "phase")
        this.phases.push({ name: `${event.phase}`, seconds: event.seconds });
      if (event.event === "done" || event.event === "failed") this.end = event;
      const trials = event.event === "trial" ? [/** @type {Trial} */ (event)] : event.trials;
      for (const trial of trials ?? []) this.trials.set(trial.trial, trial);
    }
    this.log = this.log.slice(-LOG_LINES_KEPT);
  }

  /** @param {JobEvent} event */
  takeRound({ trial = -1, round = 0, metrics = {}, seconds }) {
    // The scheduler has dropped this job's first events.
    if (this.phases.at(-1)?.name === "wait") this.phases = [{ name: "train", seconds }];
    const curves = this.curves.get(trial) ?? new Map();
    this.curves.set(trial, curves);
    for (const [metric, score] of Object.entries(metrics)) {
      const curve = curves.get(metric) ?? { xs: [], ys: [] };
      curves.set(metric, curve);
      // After a restart of the scheduler, rounds since the checkpoint come again.
      while (curve.xs.at(-1) >= round) {
        curve.xs.pop();
        curve.ys.pop();
      }
      curve.xs.push(round);
      curve.ys.push(score);
    }
  }

  /** Best first. Those that were dropped or failed come after those that went the distance. */
  leaderboard() {
    if (this.end?.trials) return this.end.trials;
    const trials = [...this.trials.values()].map((trial) => {
      const latest = [...(this.curves.get(trial.trial) ?? [])].at(-1);
      if (trial.state !== "running" || latest === undefined) return trial;
      const [metric, curve] = latest;
      return { ...trial, metric, score: curve.ys.at(-1), rounds: curve.xs.length };
    });
    const loss = (/** @type {Trial} */ { score, metric = "" }) =>
      score == null ? Number.MAX_VALUE : isMaximised(metric) ? -score : score;
    const tier = (/** @type {Trial} */ trial) =>
      ["done", "running", "paused", "dropped", "failed"].indexOf(trial.state);
    return trials.sort((a, b) => tier(a) - tier(b) || loss(a) - loss(b) || a.trial - b.trial);
  }

  /** How the last metric, by which early stopping judges, has gone. */
  trend() {
    const last = [...(this.curves.get(-1) ?? [])].at(-1);
    if (last === undefined) return undefined;
    const [metric, { xs, ys }] = last;
    const sign = isMaximised(metric) ? 1 : -1;
    let best = ys.findIndex((score) => score !== null);
    ys.forEach((score, index) => {
      if (score !== null && sign * score > sign * (ys[best] ?? 0)) best = index;
    });
    return {
      metric,
      latest: ys.at(-1),
      best: ys[best],
      bestRound: xs[best],
      since: ys.length - 1 - best,
    };
  }

  /**
   * The job's own lane of the task stream. A recovery lasts until training goes on.
   * @param {number} endMs
   * @returns {Span[]}
   */
  phaseSpans(endMs) {
    /** @type {Span[]} */
    const spans = [];
    for (const { name, seconds } of this.phases) {
      const last = spans.at(-1);
      if (last?.work === "recover" && lookOf({ ...last, work: name }).colour !== "train") continue;
      if (last) last.to_ms = seconds * 1000;
      const from_ms = seconds * 1000;
      const to_ms = Math.max(endMs, from_ms);
      spans.push({ work: name, state: "done", from_ms, to_ms, tasks: 0, job: this.job });
    }
    return spans;
  }
}
