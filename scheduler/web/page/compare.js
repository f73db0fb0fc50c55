// Several jobs side by side.

/** @typedef {{job: JobDetails, course: Course}} WatchedJob */

/** A search takes part with its best trial. @param {WatchedJob[]} all */
function linesOfJobs(all) {
  /** @type {LinesByMetric} */
  const groups = new Map();
  all.forEach(({ job, course }, index) => {
    const trial = job.score?.trial;
    const label = `job ${job.job}${trial ? `, trial ${trial}` : ""}`;
    for (const curve of course.curves)
      if (curve.trial === trial)
        addCurve(groups, curve.metric, curve, {
          label,
          colour: `series-${index % SERIES_COLOURS}`,
        });
  });
  return groups;
}

/** Each XGBoost parameter counts as an option of its own. @param {WatchedJob} watched */
function settingsOf({ job, course }) {
  const settings = new Map(
    Object.entries(job.options)
      .filter(([name]) => name !== "param")
      .map(([name, value]) => [name, formatValue(value)]),
  );
  const typed = /** @type {string[]} */ (job.options.param ?? []);
  for (const [name, ...value] of typed.map((param) => param.split("=")))
    settings.set(`-p ${name}`, value.join("="));
  for (const [name, value] of Object.entries(course.trials[0]?.params ?? {}))
    settings.set(`-p ${name}`, formatValue(value));
  return settings;
}

/** @param {WatchedJob} watched */
function figuresOf({ job, course }) {
  return new Map([
    ["state", job.state],
    ["time", formatDuration(job.seconds)],
    ...resultFacts(job, course),
  ]);
}

/** @param {WatchedJob[]} all @param {Map<string, string>[]} values of each @param {boolean} onlyDifferences */
function sideBySide(all, values, onlyDifferences) {
  const differs = (/** @type {string} */ name) =>
    values.some((own) => own.get(name) !== values[0].get(name));
  const names = [...new Set(values.flatMap((own) => [...own.keys()]))];
  const shown = onlyDifferences ? names.filter(differs) : names;
  /** @type {Column<string>[]} */
  const columns = [
    { title: "", cell: (name) => name },
    ...all.map(({ job }, index) => ({
      title: `Job ${job.job}`,
      cell: (/** @type {string} */ name) => values[index].get(name) ?? "–",
      look: "name",
    })),
  ];
  return shown.length > 0 ? table(columns, shown) : emptyState("Their options are the same.");
}

class ComparisonPage {
  curves = new CurveCharts(byId("compared-curves"));

  /** @param {WatchedJob[]} all */
  show(all) {
    const jobs = all.map(({ job }) => job);
    document.title = `Jobs ${jobs.map(({ job }) => job).join(", ")} · Copse`;
    fill("compared-title", ...jobs.flatMap(({ job }, index) => [index > 0 && ", ", jobLink(job)]));
    this.curves.show(jobs, () => linesOfJobs(all), emptyState("None of them has a curve."));
    fill("compared-figures", sideBySide(all, all.map(figuresOf), false));
    fill(
      "compared-options",
      sideBySide(all, all.map(settingsOf), !inputById("all-options").checked),
    );
  }
}
