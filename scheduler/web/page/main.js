// Asks the scheduler for what the address names, again and again; or shows the report in the file.

const REFRESH_MS = 1000;
const ANSWER_MS_MAX = 10000;

/** The scheduler answered, and said no. */
class Refusal extends Error {}

/** @param {string} path @returns {Promise<any>} */
async function ask(path) {
  // Not relative to the page's address, since fetch refuses one with a password in it.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  const answer = await fetch(url, { signal: AbortSignal.timeout(ANSWER_MS_MAX) });
  const body = await answer.json();
  if (!answer.ok) throw new (answer.status === 404 ? Refusal : Error)(body.error);
  return body;
}

/** @param {"cluster" | "job" | "missing"} shown */
function showPage(shown) {
  for (const id of ["cluster", "job", "missing"]) showIf(id, id === shown);
}

class Dashboard {
  overview = new Overview();
  jobPage = new JobPage();
  /** @type {{course: Course, submitted: number} | undefined} */
  followed;
  /** @type {{started: number, next: number, lines: LogLine[]}} */
  log = { started: 0, next: 0, lines: [] };
  /** @type {number | undefined} */
  timer;
  isAsking = false;
  isWantedAgain = false;

  /** @param {number} job @param {number} submitted tells it from a job of an earlier scheduler */
  async follow(job, submitted) {
    if (this.followed?.course.job !== job || this.followed.submitted !== submitted)
      this.followed = { course: new Course(job), submitted };
    const { course } = this.followed;
    for (let count = Infinity; count >= 100 && !course.end;) {
      const { events, next } = await ask(`jobs/${job}/events?from=${course.next}`);
      course.take(events);
      course.next = next;
      count = events.length;
    }
    return course;
  }

  /** @param {number} started */
  async readLog(started) {
    if (this.log.started !== started) this.log = { started, next: 0, lines: [] };
    const { lines, next } = await ask(`log?from=${this.log.next}`);
    this.log = { started, next, lines: [...this.log.lines, ...lines].slice(-200) };
    return this.log.lines;
  }

  async refreshOverview() {
    const filter = encodeURIComponent(inputById("worker-filter").value);
    /** @type {[Status, Timeline]} */
    const [status, timeline] = await Promise.all([ask("status"), ask(`timeline?worker=${filter}`)]);
    const trained = status.jobs.filter((job) => job.rounds);
    const latest = trained.findLast((job) => !hasEnded(job)) ?? trained.at(-1);
    const [log, course] = await Promise.all([
      this.readLog(status.started_ms),
      latest && this.follow(latest.job, status.started_ms),
    ]);
    showPage("cluster");
    this.overview.show(status, timeline, log, course);
  }

  /** @param {string} number */
  async refreshJob(number) {
    /** @type {JobDetails} */
    const job = await ask(`jobs/${number}`);
    const course = await this.follow(job.job, job.submitted_ms);
    showPage("job");
    this.jobPage.show(job, course);
  }

  /** @param {unknown} [trouble] */
  showConnection(trouble) {
    const why =
      trouble instanceof TypeError || trouble instanceof DOMException
        ? "No answer from the scheduler"
        : `${trouble}`;
    showIf("trouble", trouble);
    fill("trouble", `${why}. What you see is out of date; trying again.`);
    fill("mode", trouble ? badge("offline") : badge("live"));
  }

  async refresh() {
    this.isWantedAgain = this.isAsking;
    if (this.isAsking) return;
    clearTimeout(this.timer);
    this.isAsking = true;
    const began = performance.now();
    const job = /^#jobs\/(\d+)$/.exec(location.hash)?.[1];
    try {
      await (job ? this.refreshJob(job) : this.refreshOverview());
      this.showConnection();
    } catch (error) {
      this.showConnection(error instanceof Refusal ? undefined : error);
      if (error instanceof Refusal && job) {
        showPage("missing");
        fill("missing-reason", `${error.message[0].toUpperCase()}${error.message.slice(1)}.`);
      }
    }
    this.isAsking = false;
    performance.clearMeasures();
    performance.measure("refresh", { start: began });
    const pause = this.isWantedAgain ? 0 : Math.max(REFRESH_MS - (performance.now() - began), 100);
    if (!document.hidden) this.timer = setTimeout(() => this.refresh(), pause);
  }

  start() {
    const refresh = () => this.refresh();
    addEventListener("hashchange", () => {
      scrollTo(0, 0);
      showIf("tip", false);
      refresh();
    });
    addEventListener("input", refresh);
    document.addEventListener("visibilitychange", refresh);
    darkScheme.addEventListener("change", refresh);
    byId("workers").addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLButtonElement)) return;
      this.overview.sortedBy = target.value;
      refresh();
    });
    refresh();
  }
}

/** @param {{job: JobDetails, events: JobEvent[]}} report */
function showReport({ job, events }) {
  const course = new Course(job.job);
  course.take(events);
  showPage("job");
  for (const id of ["job-report", "job-back"]) showIf(id, false);
  byId("home").removeAttribute("href");
  fill("mode", badge("report"));
  const page = new JobPage();
  const show = () => page.show(job, course);
  addEventListener("input", show);
  darkScheme.addEventListener("change", show);
  show();
}

const embedded = document.getElementById("report");
if (embedded) showReport(JSON.parse(embedded.textContent ?? ""));
else new Dashboard().start();
