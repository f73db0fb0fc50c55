// The page of the whole cluster.

const WORKERS_LISTED = 50;

/** @param {Member} worker */
function fullness(worker) {
  return worker.memory_bytes / worker.memory_limit_bytes;
}

/** @param {Member} worker */
function busyness(worker) {
  return worker.processor_cores / worker.threads;
}

/** @type {Column<Member>[]} */
const WORKER_COLUMNS = [
  {
    title: "Worker",
    cell: (worker) => [worker.name, worker.draining && " ", worker.draining && badge("draining")],
    look: "name",
    rank: () => 0,
  },
  {
    title: "Processor",
    cell: (worker) => [
      bar(busyness(worker)),
      `${formatPercent(busyness(worker))} of ${counted(worker.threads, "thread")}`,
    ],
    rank: busyness,
  },
  {
    title: "Memory",
    cell: (worker) => memoryCell(worker.memory_bytes, worker.memory_limit_bytes),
    rank: fullness,
  },
  {
    title: "Scratch",
    cell: (worker) =>
      `${formatBytes(worker.scratch_bytes)}, ${formatBytes(worker.scratch_free_bytes)} free`,
    look: "number",
    rank: (worker) => worker.scratch_bytes,
  },
  {
    title: "Network in, out",
    cell: (worker) =>
      `${formatBytes(worker.received_bytes_per_second)}/s, ${formatBytes(worker.sent_bytes_per_second)}/s`,
    look: "number",
    rank: (worker) => worker.received_bytes_per_second + worker.sent_bytes_per_second,
  },
  {
    title: "GPUs",
    cell: (worker) => (worker.gpus ? `${worker.gpus_used} of ${worker.gpus}` : "–"),
    look: "number",
    rank: (worker) => worker.gpus_used,
  },
  {
    title: "Rows",
    cell: (worker) => formatCount(worker.rows),
    look: "number",
    rank: (worker) => worker.rows,
  },
  {
    title: "Tasks",
    cell: (worker) => formatCount(worker.tasks),
    look: "number",
    rank: (worker) => worker.tasks,
  },
];

/** @param {TaskCounts} tasks */
function shareDone({ waiting, ready, running, done, failed }) {
  return done / (waiting + ready + running + done + failed);
}

/** @type {Column<FunctionTasks>[]} */
const FUNCTION_COLUMNS = [
  { title: "Function", cell: (tasks) => tasks.name, look: "name" },
  { title: "Done", cell: (tasks) => [bar(shareDone(tasks)), formatCount(tasks.done)] },
  { title: "Running", cell: (tasks) => formatCount(tasks.running), look: "number" },
  { title: "Queued", cell: (tasks) => formatCount(tasks.ready + tasks.waiting), look: "number" },
  { title: "Failed or cancelled", cell: (tasks) => formatCount(tasks.failed), look: "number" },
];

/** @type {Column<Dataset>[]} */
const DATASET_COLUMNS = [
  { title: "Dataset", cell: (dataset) => `@${dataset.name}`, look: "name" },
  { title: "State", cell: (dataset) => badge(dataset.state) },
  { title: "Rows", cell: (dataset) => formatCount(dataset.rows ?? 0), look: "number" },
  {
    title: "Features",
    cell: (dataset) => formatCount(dataset.features ?? 0),
    look: "number",
  },
  { title: "Size", cell: (dataset) => formatBytes(dataset.bytes ?? 0), look: "number" },
  {
    title: "Workers",
    cell: (dataset) => formatCount(dataset.workers.length),
    look: "number",
  },
];

/** @param {Status} status */
function joiningNotice(status) {
  return make(
    "p.notice",
    "No workers have joined. Start one with ",
    make("code", status.worker_command),
    " On another machine, first copy that key file to it: the key is the cluster's password.",
  );
}

const byName = new Intl.Collator("en", { numeric: true });

class Overview {
  stream = new StreamChart(byId("cluster-stream"), clockAxis);
  memory = new MemoryChart(byId("cluster-memory"), clockAxis);
  load = new LineChart(byId("cluster-load"), clockAxis, { format: formatPercent, fromZero: true });
  curves = new CurveCharts(byId("cluster-curves"));
  jobs = new JobTable();
  sortedBy = "Worker";
  /** @type {Status | undefined} */
  before;
  tasksPerSecond = 0;

  /** @param {Status} status @param {Timeline} timeline @param {LogLine[]} log @param {JobList} [found] */
  show(status, timeline, log, found) {
    document.title = "Copse";
    this.showTiles(status);
    fill(
      "cluster-notices",
      status.workers.length === 0 && joiningNotice(status),
      ...status.stuck.map(({ tasks, reason }) =>
        make("p.notice.warn", `${counted(tasks, "task")} cannot start: ${reason}`),
      ),
    );
    this.jobs.show(status, found);
    this.showWorkers(status.workers);
    showIf("functions-panel", status.functions.length);
    fill("functions", table(FUNCTION_COLUMNS, status.functions));
    this.showCharts(timeline, status.started_ms / 1000);
    const noDatasets = emptyState(
      "No datasets. Load one to train many models without reading it again:",
      "copse load DATA --label COL --name NAME",
    );
    fill(
      "datasets",
      status.datasets?.length ? table(DATASET_COLUMNS, status.datasets) : noDatasets,
    );
    fill("cluster-storage", storagePanel(status.storage));
    showLog(
      "cluster-log",
      log.map(({ time, level, job, worker, message }) => ({
        time: formatClock(Date.parse(time) / 1000),
        level,
        about: job ? jobLink(job) : worker && `Worker ${worker}`,
        text: message,
      })),
    );
  }

  /** @param {Job} [job] @param {Course} [course] */
  showCurves(job, course) {
    showIf("cluster-curves-panel", course?.curves.length);
    if (!job || !course) return;
    fill("cluster-curves-title", jobLink(job.job), ": is the model improving?");
    this.curves.show([job], () => linesOfJob(course), emptyState(""));
  }

  /** @param {Status} status */
  showTiles(status) {
    const { workers, tasks, job_counts: jobs } = status;
    const elapsed = status.seconds - (this.before?.seconds ?? 0);
    if (elapsed > 0.3 || elapsed < 0) {
      this.tasksPerSecond =
        elapsed > 0 && this.before ? (tasks.done - this.before.tasks.done) / elapsed : 0;
      this.before = status;
    }
    const threads = sum(workers, (worker) => worker.threads);
    const gpus = sum(workers, (worker) => worker.gpus);
    const cores = sum(workers, (worker) => worker.processor_cores);
    const fullest = workers.reduce((a, b) => (fullness(b) > fullness(a) ? b : a), workers[0]);
    const rate = this.tasksPerSecond >= 1 ? `, ${formatCount(this.tasksPerSecond)} a second` : "";
    fill(
      "cluster-tiles",
      tile(
        "Workers",
        formatCount(workers.length),
        counted(threads, "thread"),
        gpus > 0 && `, ${counted(gpus, "GPU")}`,
      ),
      tile(
        "Processor",
        formatPercent(threads && cores / threads),
        `${cores.toFixed(1)} of ${counted(threads, "core")}`,
      ),
      tile(
        "Memory",
        formatBytes(sum(workers, (worker) => worker.memory_bytes)),
        fullest &&
          make(
            fullness(fullest) >= NEARLY_FULL ? "b.bad" : "span",
            `fullest: ${fullest.name}, at ${formatPercent(fullness(fullest))} of its limit`,
          ),
      ),
      tile(
        "Jobs",
        `${formatCount(jobs.running)} running`,
        `${formatCount(jobs.waiting + jobs.paused)} waiting, ${formatCount(jobs.done)} done, ${formatCount(jobs.failed)} failed`,
      ),
      tile(
        "Tasks",
        `${formatCount(tasks.running)} running`,
        `${formatCount(tasks.ready + tasks.waiting)} queued, ${formatCount(tasks.done)} done${rate}`,
        tasks.failed > 0 && `, ${formatCount(tasks.failed)} failed`,
      ),
    );
  }

  /** @param {Member[]} all */
  showWorkers(all) {
    const filter = inputById("worker-filter").value.toLowerCase();
    const rank = WORKER_COLUMNS.find((column) => column.title === this.sortedBy)?.rank ?? (() => 0);
    const workers = all
      .filter((worker) => worker.name.toLowerCase().includes(filter))
      .sort((a, b) => rank(b) - rank(a) || byName.compare(a.name, b.name));
    const nothing = emptyState(all.length ? "No worker has such a name." : "None so far.");
    fill(
      "workers",
      workers.length
        ? table(WORKER_COLUMNS, workers.slice(0, WORKERS_LISTED), {
            sortedBy: this.sortedBy,
            keyOf: (worker) => worker.name,
          })
        : nothing,
      workers.length > WORKERS_LISTED &&
        make(
          "p.faint",
          `The first ${WORKERS_LISTED} of ${formatCount(workers.length)}. Sort or filter to see others.`,
        ),
    );
  }

  /** @param {Timeline} timeline @param {number} origin */
  showCharts(timeline, origin) {
    if (timeline.lanes.some((lane) => lane.spans.length > 0))
      this.stream.show(timeline.lanes, timeline, origin);
    else
      this.stream.showEmpty(
        emptyState("No tasks in the last five minutes. Each will be a bar on its worker's lane."),
      );
    if (timeline.lanes.length === 0) {
      for (const chart of [this.memory, this.load])
        chart.showEmpty(emptyState("A line for each worker will be here."));
      return;
    }
    this.memory.showLanes(timeline, origin);
    const shares = (/** @type {Lane} */ lane) =>
      lane.samples.millicores.map((used) => used / 1000 / lane.threads);
    this.load.show(laneLines(timeline, origin, shares), extentOf(timeline, origin));
  }
}
