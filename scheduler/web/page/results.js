// What came of a job, under the names that the command line gives it.

/** @param {Job} job */
function scoreTile(job) {
  const { score, trial_count } = job;
  if (score === undefined) return undefined;
  const figure = formatScoreAndSpread(score.score, score.spread).replace("± ", "±\u00a0");
  if (score.trial !== undefined)
    return tile(
      `Best ${score.metric}`,
      figure,
      `trial ${score.trial}, of ${counted(trial_count ?? 0, "trial")}`,
    );
  const { best } = score;
  const atItsBest = hasEnded(job) ? "best at the last round" : "still improving";
  const remark = best?.rounds_since
    ? `best ${formatScore(best.score)}, at round ${best.round}`
    : atItsBest;
  return tile(score.metric, figure, best && remark);
}

/** @param {Job} job @param {Course} course @returns {[string, string][]} */
function resultFacts(job, { end }) {
  const spreadOf = (/** @type {string} */ metric) =>
    end?.spread?.[metric] ?? (metric === job.score?.metric ? job.score.spread : undefined);
  const counts = {
    rows: job.rows,
    features: job.features,
    rounds: job.rounds,
    "rows to validate on": end?.valid_rows,
    "bad rows dropped": end?.dropped_rows,
    queries: end?.queries,
    folds: end?.folds,
    files: end?.files,
    trials: job.trial_count,
  };
  /** @type {[string, string | false | undefined][]} */
  const pairs = [
    ...Object.entries(job.metrics ?? {}).map(
      ([metric, score]) =>
        /** @type {[string, string]} */ ([metric, formatScoreAndSpread(score, spreadOf(metric))]),
    ),
    ["objective", end?.objective],
    ...Object.entries(counts).map(
      ([name, count]) => /** @type {[string, string]} */ ([name, count ? formatCount(count) : ""]),
    ),
    ["stopped early", job.stopped_early && "yes"],
    ["best at round", job.best_round?.toString()],
    ["output", end?.out],
  ];
  return withValues(pairs);
}

/** @param {JobDetails} job @param {Course} course */
function recordFacts(job, { end }) {
  const { versions, read } = job;
  const phases = Object.entries(end?.phases ?? {});
  return withValues([
    ["user", job.user && `${job.user} on ${job.host}`],
    ["submitted", formatDate(job.submitted_ms)],
    ["tags", job.tags?.join(", ")],
    ["key", job.key],
    [
      "versions",
      versions.copse &&
        `Copse ${versions.copse}${versions.xgboost ? `, XGBoost ${versions.xgboost}` : ""}`,
    ],
    ["inputs", read && `${counted(read.files, "file")}, ${formatBytes(read.bytes)}`],
    ["attempts", formatCount(job.attempts)],
    ["time", phases.map(([name, seconds]) => `${name} ${formatDuration(seconds)}`).join(", ")],
    ["sha256", job.model_sha256],
  ]);
}

/** @param {Course} course */
function leaderboard({ trials, end }) {
  if (trials.length === 0) return [emptyState("No trial has started.")];
  const names = [...new Set(trials.flatMap((trial) => Object.keys(trial.params ?? {})))];
  const rows = trials.map((trial, index) => ({ ...trial, place: index + 1 }));
  /** @type {Column<(typeof rows)[0]>[]} */
  const columns = [
    { title: "Place", cell: (trial) => String(trial.place), look: "number" },
    { title: "Trial", cell: (trial) => String(trial.trial), look: "number" },
    { title: "State", cell: (trial) => badge(trial.state) },
    { title: "Rounds", cell: (trial) => formatCount(trial.rounds ?? 0), look: "number" },
    {
      title: trials.find((trial) => trial.metric)?.metric ?? "Score",
      cell: (trial) => formatScoreAndSpread(trial.score, trial.spread),
      look: "number",
    },
    ...names.map((name) => ({
      title: name,
      cell: (/** @type {Trial} */ trial) => formatValue(trial.params?.[name] ?? ""),
      look: "number",
    })),
  ];
  if (trials.some((trial) => trial.message))
    columns.push({ title: "Why it failed", cell: (trial) => trial.message, look: "prose" });
  return [
    end?.command && make("p.command", "To train the best again: ", make("code", end.command)),
    table(columns, rows, { keyOf: (trial) => trial.trial }),
  ];
}

/** @param {Job} job @param {Course} course */
function importancePanel(job, { end }) {
  const features = end?.importance;
  if (features === undefined)
    return emptyState(
      hasEnded(job)
        ? "This comes with a finished model, and the job did not finish."
        : "This comes with the model, when the job is done.",
    );
  if (features.length === 0) return emptyState("The model has no splits, so no feature counts.");
  /** @type {Column<(typeof features)[0]>[]} */
  const columns = [
    { title: "Feature", cell: ({ feature }) => feature, look: "name" },
    { title: "Share of all gain", cell: ({ gain }) => bar(gain / features[0].gain), look: "long" },
    { title: "", cell: ({ gain }) => `${fixed(100 * gain, 0)}%`, look: "number" },
  ];
  return table(columns, features);
}

/** What a job that did not finish has left. @param {JobDetails} job */
function checkpointNotice({ job, kind, state, has_model, checkpoint_rounds, options, message }) {
  if (!has_model || !["cancelled", "failed"].includes(state)) return undefined;
  // A model that could not be delivered is whole, and the failure says how to collect it.
  if (message?.includes("copse wait")) return undefined;
  const rounds = checkpoint_rounds ? `, of ${counted(checkpoint_rounds, "round")}` : "";
  const what = kind === "tune" ? "the best model so far" : `its last checkpoint${rounds}`;
  const suffix = `${options.model}`.endsWith(".json") ? "json" : "ubj";
  return make(
    "p.notice",
    `The scheduler keeps ${what}. To collect it: `,
    make("code", `copse wait ${job} --model checkpoint.${suffix}`),
    typeof options.checkpoint === "string" &&
      ` The same command resumes from ${options.checkpoint}.`,
  );
}
