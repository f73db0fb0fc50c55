// The table of jobs, its filters, and the choice of jobs to compare.

const ENDED_JOBS_LISTED = 8;
const FOUND_JOBS_LISTED = 200;
const JOBS_COMPARED_MAX = 8;

/** @param {number} job @param {string} text */
function jobLink(job, text = `Job ${job}`) {
  return withAttributes(make("a", text), { href: `#jobs/${job}` });
}

/** @param {Job} job @returns {Content[]} */
function jobDetail({ progress, message, phase, rounds, stopped_early, straggler, state }) {
  const lag = state === "running" && straggler;
  const note = lag && make("div.warn", `Straggler ${lag.worker}: ${lag.reason}`);
  if (message) return [make(state === "failed" ? "span.bad" : "span", message)];
  if (progress)
    return [bar(progress.done / progress.total), `${phase}: ${progressText(progress)}`, note];
  return [
    phase ?? (rounds ? counted(rounds, "round") : ""),
    stopped_early && ", stopped early",
    note,
  ];
}

/** @param {Job} job */
function scoreText({ score }) {
  return score ? `${score.metric} ${formatScoreAndSpread(score.score, score.spread)}` : "";
}

/** @type {Column<Job>[]} */
const JOB_COLUMNS = [
  { title: "Job", cell: (job) => jobLink(job.job, `${job.job} ${job.kind}`) },
  { title: "State", cell: (job) => badge(job.state) },
  { title: "Progress", cell: jobDetail, look: "prose" },
  {
    title: "Time",
    cell: ({ seconds, progress }) => [
      formatDuration(seconds),
      progress?.seconds_left !== undefined &&
        make("div.faint", `${formatDuration(progress.seconds_left)} left`),
    ],
    look: "number",
  },
  { title: "Score", cell: scoreText },
  {
    title: "Submitted",
    cell: (job) => [formatDate(job.submitted_ms), job.user && make("div.faint", job.user)],
  },
  { title: "Data and tags", cell: (job) => [job.data, tagList(job)], look: "path" },
];

class JobTable {
  /** @type {Set<number>} */
  chosen = new Set();

  /** The view that has the jobs that are asked for, unless the status has them. */
  query() {
    const query = new URLSearchParams();
    for (const word of inputById("job-filter").value.split(/\s+/).filter(Boolean).slice(0, 16))
      query.append("find", word);
    if (inputById("job-state").value) query.append("state", inputById("job-state").value);
    if (query.size === 0 && !inputById("all-jobs").checked) return undefined;
    return `jobs?${query}&limit=${FOUND_JOBS_LISTED}`.replace("?&", "?");
  }

  /** @param {HTMLInputElement} box */
  choose(box) {
    if (box.checked) this.chosen.add(Number(box.value));
    else this.chosen.delete(Number(box.value));
    this.showChoice();
  }

  showChoice() {
    const jobs = [...this.chosen].sort((a, b) => a - b);
    const link = withAttributes(make("a", `Compare ${counted(jobs.length, "job")}`), {
      href: `#compare/${jobs}`,
    });
    const tooMany =
      jobs.length > JOBS_COMPARED_MAX && `Choose at most ${JOBS_COMPARED_MAX} to compare`;
    fill("job-choice", tooMany || (jobs.length > 1 && link));
  }

  /** @param {Job} job */
  checkbox({ job }) {
    const attributes = { type: "checkbox", value: `${job}`, "aria-label": `Compare job ${job}` };
    const box = withAttributes(make("input"), attributes);
    return Object.assign(box, { checked: this.chosen.has(job) });
  }

  /** @param {Status} status @param {JobList} [found] */
  show(status, found) {
    const newest = (found ?? status).jobs.toReversed();
    const ended = newest.filter(hasEnded);
    const jobs = [
      ...newest.filter((job) => !hasEnded(job)),
      ...(found ? ended : ended.slice(0, ENDED_JOBS_LISTED)),
    ];
    const nothing = status.jobs.length
      ? emptyState("No job is like that.")
      : emptyState(
          "No jobs yet. Train a model with:",
          status.worker_command.replace(
            "copse-worker",
            "copse train DATA --label COL --model model.ubj",
          ),
        );
    /** @type {Column<Job>[]} */
    const columns = [{ title: "", cell: (job) => this.checkbox(job) }, ...JOB_COLUMNS];
    fill(
      "jobs",
      jobs.length ? table(columns, jobs, { keyOf: (job) => job.job }) : nothing,
      found?.has_older &&
        make("p.faint", `The latest ${FOUND_JOBS_LISTED}. Filter to see older ones.`),
    );
  }
}
