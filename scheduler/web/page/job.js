// The page of one job, which is also its report.

/** @param {JobDetails} job */
function workersTile({ workers, recoveries, handovers }) {
  return tile(
    "Workers",
    formatCount(workers),
    recoveries !== undefined && make("div.warn", counted(recoveries, "recovery", "recoveries")),
    handovers !== undefined && make("div", counted(handovers, "handover")),
  );
}

/** @param {JobDetails} job @param {Course} course */
function jobTiles(job, course) {
  const { progress, rounds, rows, features } = job;
  const left = progress?.seconds_left;
  const isOfAllTrials = job.kind === "tune" && job.state !== "done";
  return [
    !hasEnded(job) &&
      tile(
        "Now",
        course.phases.at(-1)?.name === "wait" ? "waiting" : (job.phase ?? "starting"),
        progress && bar(progress.done / progress.total),
        progress && progressText(progress),
      ),
    tile(
      hasEnded(job) ? "Took" : "Time so far",
      formatDuration(job.seconds),
      left === undefined
        ? `from ${formatDate(job.submitted_ms)}`
        : `about ${formatDuration(left)} left to ${job.phase}`,
    ),
    scoreTile(job),
    hasEnded(job) &&
      rounds !== undefined &&
      tile(
        "Rounds",
        formatCount(rounds),
        job.stopped_early && "stopped early",
        isOfAllTrials && "of all trials",
      ),
    rows !== undefined &&
      tile("Rows", formatCount(rows), features !== undefined && counted(features, "feature")),
    workersTile(job),
  ];
}

/** @param {JobDetails} job @param {Lane[]} lanes */
function jobWorkers(job, lanes) {
  const timeAt = (/** @type {Lane} */ lane, /** @type {string} */ work) =>
    formatDuration(
      sum(lane.spans, (span) => (span.work === work ? span.to_ms - span.from_ms : 0)) / 1000,
    );
  const peak = (/** @type {Lane} */ lane) =>
    lane.peak_memory_bytes > 0
      ? [
          ...memoryCell(lane.peak_memory_bytes, lane.memory_limit_bytes),
          !lane.is_own_peak && make("span.faint", ", with all else on the worker"),
        ]
      : "–";
  const mark = (/** @type {Lane} */ lane) =>
    lane.left
      ? badge(leavingOf(lane.left).word)
      : lane.name === job.straggler?.worker && badge("straggler");
  /** @type {Column<Lane>[]} */
  const columns = [
    { title: "Worker", cell: (lane) => [lane.name, " ", mark(lane)], look: "name" },
    { title: "Threads", cell: (lane) => formatCount(lane.threads), look: "number" },
    { title: "Rows", cell: (lane) => (lane.rows ? formatCount(lane.rows) : "–"), look: "number" },
    { title: "Peak memory", cell: peak },
    { title: "At the barrier", cell: (lane) => timeAt(lane, "barrier"), look: "number" },
    {
      title: "Waiting in training",
      cell: (lane) => (lane.waiting_share === undefined ? "–" : formatPercent(lane.waiting_share)),
      look: "number",
    },
  ];
  return table(columns, lanes);
}

/** @param {JobDetails} job */
function jobNotices(job) {
  const { message, state, straggler } = job;
  const tone = { failed: ".bad", cancelled: "" }[/** @type {string} */ (state)] ?? ".warn";
  return [
    message && make(`p.notice${tone}`, state === "failed" && make("b", "Failed: "), message),
    checkpointNotice(job),
    straggler &&
      make("p.notice.warn", make("b", `Straggler ${straggler.worker}: `), straggler.reason),
  ];
}

class JobPage {
  stream = new StreamChart(byId("job-stream"), elapsedAxis);
  memory = new MemoryChart(byId("job-memory"), elapsedAxis);
  curves = new CurveCharts(byId("job-curves"));
  evaluation = new EvaluationPanels();
  identity = "";

  /** @param {WatchedJob} watched */
  show({ job, course }) {
    if (identityOf(job) !== this.identity) this.stream.zoom = this.memory.zoom = undefined;
    this.identity = identityOf(job);
    document.title = `Job ${job.job}: ${job.kind}, ${job.state} · Copse`;
    fill("job-title", `Job ${job.job}: ${job.kind} `, badge(job.state));
    fill("job-data", job.data);
    for (const [view, suffix] of Object.entries({ report: "html", record: "json" }))
      withAttributes(byId(`save-${view}`), {
        href: `api/v1/jobs/${job.job}/${view}`,
        download: `copse-job-${job.job}.${suffix}`,
      });
    fill("job-notices", ...jobNotices(job));
    fill("job-tiles", ...jobTiles(job, course));
    this.showModel(job, course);
    this.evaluation.show(job, course);
    this.showTimeline(job, course);
    const results = resultFacts(job, course);
    fill("job-results", results.length > 0 ? facts(results) : emptyState("None so far."));
    fill("job-record", facts(recordFacts(job, course)));
    fill("job-storage", storagePanel(job.storage));
    fill(
      "job-options",
      facts(Object.entries(job.options).map(([name, value]) => [name, formatValue(value)])),
    );
    showLog(
      "job-log",
      course.log.map(({ seconds, level, text }) => ({
        time: formatDuration(seconds),
        level,
        text,
      })),
    );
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
    const noScores = "No rows were held out, so no round has a score.";
    this.curves.show([job], () => linesOfJob(course), emptyState(job.rounds ? noScores : noRounds));
    fill("importance", importancePanel(job, course));
    fill("leaderboard", ...leaderboard(course));
  }

  /** @param {JobDetails} job @param {Course} course */
  showTimeline(job, { phases }) {
    const timeline = job.timeline ?? {
      from_ms: 0,
      to_ms: 1000 * job.seconds,
      workers: 0,
      lanes: [],
    };
    /** @type {Span[]} */
    const spans = phases.map(({ name, from_ms, to_ms }) => {
      return { work: name, state: "done", from_ms, to_ms, tasks: 0, job: job.job };
    });
    this.stream.show([{ name: "the job", spans }, ...timeline.lanes], timeline, 0);
    if (timeline.lanes.length === 0) {
      const why = hasEnded(job)
        ? "No worker ran anything for this job."
        : "The job has no workers yet.";
      this.memory.showEmpty(emptyState(why));
      fill("job-workers", emptyState(why));
      return;
    }
    const outages = phases.filter(({ name }) => name === "down").map(({ to_ms }) => to_ms);
    if (timeline.lanes.some((lane) => lane.samples.at_ms.length > 0))
      this.memory.showLanes(timeline, 0, outages);
    else
      this.memory.showEmpty(
        emptyState("Memory is sampled once a second, and no sample has fallen in the job."),
      );
    fill("job-workers", jobWorkers(job, timeline.lanes));
  }
}
