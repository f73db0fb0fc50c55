// The page of one job, which is also its report.

const TRIALS_LISTED = 100;

/** @param {JobEvent} event @returns {LogEntry} */
function eventEntry(event) {
  const level = event.event === "failed" ? "error" : event.event === "warning" ? "warning" : "info";
  const score = event.score == null ? "" : `, ${event.metric} ${formatScore(event.score)}`;
  const texts = /** @type {Record<string, string>} */ ({
    phase: `phase: ${event.phase}`,
    trial: `trial ${event.trial}: ${event.state}${score}`,
  });
  return {
    time: formatDuration(event.seconds),
    level,
    text: texts[event.event] ?? event.message ?? event.event,
  };
}

/** @param {JobDetails} job @param {Course} course */
function scoreTile(job, course) {
  const leader = course.leaderboard()[0];
  if (leader?.score != null)
    return tile(
      `Best ${leader.metric ?? "score"}`,
      formatScore(leader.score),
      `trial ${leader.trial}, of ${counted(course.trials.size, "trial")}`,
    );
  const trend = course.trend();
  if (trend === undefined) {
    const last = Object.entries(job.metrics ?? {}).at(-1);
    return last && tile(last[0], formatScore(last[1]));
  }
  const best = `best ${formatScore(trend.best)}, at round ${trend.bestRound}`;
  const remark =
    trend.best == null
      ? ""
      : trend.since > 0
        ? best
        : hasEnded(job)
          ? "best at the last round"
          : "still improving";
  return tile(
    trend.metric,
    formatScore(course.end?.metrics?.[trend.metric] ?? trend.latest),
    remark,
  );
}

/** @param {JobDetails} job @param {Course} course */
function jobTiles(job, course) {
  const { progress } = job;
  const lanes = job.timeline?.lanes ?? [];
  const present = lanes.filter((lane) => !lane.left);
  const isWhole = lanes.length === job.timeline?.workers;
  const rows = course.end?.rows ?? (isWhole ? sum(present, (lane) => lane.rows) : 0);
  const recoveries = course.phases.filter((phase) => phase.name === "recover").length;
  const left = progress?.seconds_left;
  return [
    !hasEnded(job) &&
      tile(
        "Now",
        job.phase ?? "waiting",
        progress && bar(progress.done / progress.total),
        progress && progressText(progress),
      ),
    tile(
      hasEnded(job) ? "Took" : "Time so far",
      formatDuration(job.seconds),
      left === undefined
        ? `from ${new Date(job.submitted_ms).toDateString().slice(4)}, ${formatClock(job.submitted_ms / 1000)}`
        : `about ${formatDuration(left)} left to ${job.phase}`,
    ),
    scoreTile(job, course),
    rows > 0 &&
      tile(
        "Rows",
        formatCount(rows),
        course.end?.features !== undefined && counted(course.end.features, "feature"),
      ),
    job.timeline &&
      tile(
        "Workers",
        formatCount(job.timeline.workers - (lanes.length - present.length)),
        recoveries > 0 && make("b.warn", counted(recoveries, "recovery", "recoveries")),
      ),
  ];
}

/** @param {Trial[]} trials best first */
function leaderboard(trials) {
  const names = [...new Set(trials.flatMap((trial) => Object.keys(trial.params ?? {})))];
  /** @type {Column<Trial>[]} */
  const columns = [
    { title: "Place", cell: (trial) => String(trials.indexOf(trial) + 1), look: "number" },
    { title: "Trial", cell: (trial) => String(trial.trial), look: "number" },
    { title: "State", cell: (trial) => badge(trial.state) },
    {
      title: trials.find((trial) => trial.metric)?.metric ?? "Score",
      cell: (trial) => formatScore(trial.score),
      look: "number",
    },
    { title: "Rounds", cell: (trial) => formatCount(trial.rounds ?? 0), look: "number" },
    ...names.map((name) => ({
      title: name,
      cell: (/** @type {Trial} */ trial) => formatValue(trial.params?.[name] ?? ""),
      look: "number",
    })),
  ];
  return table(columns, trials.slice(0, TRIALS_LISTED));
}

/** @param {JobDetails} job @param {Course} course */
function importancePanel(job, course) {
  const features = course.end?.importance;
  if (features === undefined)
    return emptyState(
      hasEnded(job)
        ? "The job ended without a model."
        : "This comes with the model, when the job is done.",
    );
  if (features.length === 0) return emptyState("The model has no splits, so no feature counts.");
  /** @type {Column<(typeof features)[0]>[]} */
  const columns = [
    { title: "Feature", cell: ({ feature }) => feature, look: "name" },
    { title: "Share of all gain", cell: ({ gain }) => bar(gain / features[0].gain), look: "long" },
    { title: "", cell: ({ gain }) => `${(100 * gain).toFixed(1)}%`, look: "number" },
  ];
  return table(columns, features);
}

/** @param {JobDetails} job @param {Course} course @param {Lane[]} lanes */
function jobWorkers(job, course, lanes) {
  const timeAt = (/** @type {Lane} */ lane, /** @type {string} */ work) =>
    formatDuration(
      sum(lane.spans, (span) => (span.work === work ? span.to_ms - span.from_ms : 0)) / 1000,
    );
  const peak = (/** @type {Lane} */ lane) =>
    Math.max(
      lane.peak_memory_bytes,
      course.end?.workers?.find(({ name }) => name === lane.name)?.peak_memory_bytes ?? 0,
    );
  const mark = (/** @type {Lane} */ lane) =>
    lane.left ? badge("left") : lane.name === job.straggler?.worker && badge("straggler");
  /** @type {Column<Lane>[]} */
  const columns = [
    { title: "Worker", cell: (lane) => [lane.name, " ", mark(lane)], look: "name" },
    { title: "Threads", cell: (lane) => formatCount(lane.threads), look: "number.minor" },
    { title: "Rows", cell: (lane) => (lane.rows ? formatCount(lane.rows) : "–"), look: "number" },
    { title: "Peak memory", cell: (lane) => memoryCell(peak(lane), lane.memory_limit_bytes) },
    { title: "At the barrier", cell: (lane) => timeAt(lane, "barrier"), look: "number.minor" },
    {
      title: "Waiting in training",
      cell: (lane) => (lane.waiting_share === undefined ? "–" : formatPercent(lane.waiting_share)),
      look: "number.minor",
    },
  ];
  return table(columns, lanes);
}

/** @param {JobDetails} job */
function jobNotices({ message, state, straggler }) {
  const tone = state === "failed" ? "bad" : "warn";
  return [
    message && make(`p.notice.${tone}`, state === "failed" && make("b", "Failed: "), message),
    straggler &&
      make("p.notice.warn", make("b", `Straggler ${straggler.worker}: `), straggler.reason),
  ];
}

class JobPage {
  stream = new StreamChart(byId("job-stream"), elapsedAxis);
  memory = new MemoryChart(byId("job-memory"), elapsedAxis);
  curves = new CurveCharts(byId("job-curves"));
  job = 0;

  /** @param {JobDetails} job @param {Course} course */
  show(job, course) {
    if (job.job !== this.job) this.stream.zoom = this.memory.zoom = undefined;
    this.job = job.job;
    document.title = `Job ${job.job}: ${job.kind}, ${job.state} · Copse`;
    fill("job-title", `Job ${job.job}: ${job.kind} `, badge(job.state));
    fill("job-data", job.data);
    withAttributes(byId("job-report"), {
      href: `api/v1/jobs/${job.job}/report`,
      download: `copse-job-${job.job}.html`,
    });
    fill("job-notices", ...jobNotices(job));
    fill("job-tiles", ...jobTiles(job, course));
    this.showModel(job, course);
    this.showTimeline(job, course);
    fill("job-storage", storagePanel(job.storage));
    fill(
      "job-options",
      facts(Object.entries(job.options).map(([name, value]) => [name, formatValue(value)])),
    );
    showLog("job-log", course.log.map(eventEntry));
  }

  /** @param {JobDetails} job @param {Course} course */
  showModel(job, course) {
    const trains = job.kind === "train" || job.kind === "tune";
    showIf("job-curves-panel", trains);
    showIf("importance-panel", trains);
    showIf("leaderboard-panel", job.kind === "tune");
    const noRounds = hasEnded(job)
      ? "No round was trained."
      : "The curves start with the first round.";
    this.curves.show(course, emptyState(noRounds));
    fill("importance", importancePanel(job, course));
    const trials = course.leaderboard();
    fill(
      "leaderboard",
      trials.length > 0 ? leaderboard(trials) : emptyState("No trial has started."),
    );
  }

  /** @param {JobDetails} job @param {Course} course */
  showTimeline(job, course) {
    const { timeline } = job;
    if (!timeline?.lanes.length) {
      const why = hasEnded(job)
        ? "No worker ran anything for this job."
        : "The job has no workers yet.";
      for (const chart of [this.stream, this.memory]) chart.showEmpty(emptyState(why));
      fill("job-workers", emptyState(why));
      return;
    }
    const own = { name: "the job", spans: course.phaseSpans(timeline.to_ms) };
    this.stream.show([own, ...timeline.lanes], timeline, 0);
    this.memory.showLanes(timeline, 0);
    fill("job-workers", jobWorkers(job, course, timeline.lanes));
  }
}
