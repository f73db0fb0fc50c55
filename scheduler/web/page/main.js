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

const PAGES = /** @type {const} */ (["cluster", "job", "compared", "missing"]);

/** @param {(typeof PAGES)[number]} shown */
function showPage(shown) {
  for (const id of PAGES) showIf(id, id === shown);
}

class Dashboard {
  overview = new Overview();
  jobPage = new JobPage();
  comparison = new ComparisonPage();
  /** Those of the last refresh, by identity, if their jobs have ended. @type {Map<string, Course>} */
  wholeCourses = new Map();
  /** @type {{started: number, next: number, lines: LogLine[]}} */
  log = { started: 0, next: 0, lines: [] };
  /** @type {number | undefined} */
  timer;
  isAsking = false;
  isWantedAgain = false;

  /** @param {Job[]} jobs @returns {Promise<Course[]>} */
  async readCourses(jobs) {
    const courses = await Promise.all(
      jobs.map((job) => this.wholeCourses.get(identityOf(job)) ?? ask(`jobs/${job.job}/course`)),
    );
    this.wholeCourses = new Map(
      jobs.flatMap((job, index) => (hasEnded(job) ? [[identityOf(job), courses[index]]] : [])),
    );
    return courses;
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
    const query = this.overview.jobs.query();
    /** @type {[Status, Timeline, JobList | undefined]} */
    const [status, timeline, found] = await Promise.all([
      ask("status"),
      ask(`timeline?worker=${filter}`),
      query && ask(query),
    ]);
    const log = await this.readLog(status.started_ms);
    showPage("cluster");
    this.overview.show(status, timeline, log, found);
    const scored = status.jobs.filter((job) => job.score);
    const latest = scored.findLast((job) => !hasEnded(job)) ?? scored.at(-1);
    this.overview.showCurves(latest, (await this.readCourses(latest ? [latest] : []))[0]);
  }

  /** @param {string} page @param {string[]} numbers */
  async refreshJobs(page, numbers) {
    /** @type {JobDetails[]} */
    const jobs = await Promise.all(numbers.map((number) => ask(`jobs/${number}`)));
    const courses = await this.readCourses(jobs);
    const watched = jobs.map((job, index) => ({ job, course: courses[index] }));
    showPage(page === "jobs" ? "job" : "compared");
    if (page === "jobs") this.jobPage.show(watched[0]);
    else this.comparison.show(watched);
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
    const [, page, jobs] = /^#(jobs|compare)\/(\d+(?:,\d+)*)$/.exec(location.hash) ?? [];
    try {
      await (page
        ? this.refreshJobs(page, jobs.split(",").slice(0, JOBS_COMPARED_MAX))
        : this.refreshOverview());
      this.showConnection();
    } catch (error) {
      this.showConnection(error instanceof Refusal ? undefined : error);
      if (error instanceof Refusal && page) {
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
      Chart.hideTip();
      refresh();
    });
    addEventListener("input", refresh);
    document.addEventListener("visibilitychange", refresh);
    darkScheme.addEventListener("change", refresh);
    byId("jobs").addEventListener("change", ({ target }) => {
      if (target instanceof HTMLInputElement) this.overview.jobs.choose(target);
    });
    byId("workers").addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLButtonElement)) return;
      this.overview.sortedBy = target.value;
      refresh();
    });
    refresh();
  }
}

/** @param {WatchedJob} report */
function showReport(report) {
  showPage("job");
  for (const id of ["save-report", "save-record", "job-back"]) showIf(id, false);
  byId("home").removeAttribute("href");
  fill("mode", badge("report"));
  const page = new JobPage();
  const show = () => page.show(report);
  addEventListener("input", show);
  darkScheme.addEventListener("change", show);
  show();
}

const embedded = document.getElementById("report");
if (embedded) showReport(JSON.parse(embedded.textContent ?? ""));
else new Dashboard().start();
