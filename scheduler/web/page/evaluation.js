// The models of an evaluation side by side: their scores, curves and segments.

/** @type {{title: string, remark: string, x: keyof ModelCurves, y: keyof ModelCurves}[]} */
const MODEL_CURVES = [
  { title: "ROC", remark: "recall by false positive rate", x: "false_positive_rate", y: "recall" },
  { title: "Precision", remark: "by recall", x: "recall", y: "precision" },
  {
    title: "Calibration",
    remark: "the observed rate by the predicted",
    x: "predicted",
    y: "observed",
  },
];

/** @param {{metrics: Metrics}[]} models */
function metricNames(models) {
  return [...new Set(models.flatMap(({ metrics }) => Object.keys(metrics)))];
}

/** @param {number | null | undefined} score */
function scoreOrDash(score) {
  return score == null ? "–" : formatScore(score);
}

/** @param {string | null} segment */
function segmentName(segment) {
  return segment ?? "(missing)";
}

/** @param {JobEvent} end */
function modelsTable({ models = [], difference }) {
  /** @type {Column<string>[]} */
  const columns = [
    { title: "Metric", cell: (metric) => metric },
    ...models.map(({ model, metrics }) => ({
      title: model,
      cell: (/** @type {string} */ metric) => scoreOrDash(metrics[metric]),
      look: "number",
    })),
  ];
  if (difference)
    columns.push({
      title: "Last less first, with its 95% interval",
      cell: (metric) => {
        const { value, low, high } = difference[metric] ?? {};
        return `${scoreOrDash(value)} (${scoreOrDash(low)} to ${scoreOrDash(high)})`;
      },
      look: "number",
    });
  return table(columns, metricNames(models));
}

/** @param {Verdict} verdict */
function verdictNotice({ requirement, passed, failures, failure_count }) {
  const places = failures.map(({ segment, score, bound }) => {
    const place = segment === undefined ? "all rows" : segmentName(segment);
    return `; ${place}: ${scoreOrDash(score)} against ${scoreOrDash(bound)}`;
  });
  const more = failure_count > failures.length && `; and ${failure_count - failures.length} more`;
  const outcome = make("b", passed ? "Passed: " : "Failed: ");
  return make(passed ? "p.notice" : "p.notice.bad", outcome, requirement, ...places, more);
}

/** Each bar is a share of the metric's largest score in any segment. @param {JobEvent} end */
function segmentsTable({ models = [], segments = [] }) {
  const rows = segments.flatMap((segment) =>
    segment.models.map(({ metrics }, index) => ({
      ...segment,
      metrics,
      model: models[index].model,
    })),
  );
  /** @type {Column<(typeof rows)[0]>[]} */
  const columns = [
    { title: "Segment", cell: ({ segment }) => segmentName(segment), look: "name" },
    { title: "Rows", cell: (row) => formatCount(row.rows), look: "number" },
    { title: "Model", cell: ({ model }) => model, look: "name" },
    ...metricNames(models).map((title) => {
      const largest = Math.max(...rows.map(({ metrics }) => Math.abs(metrics[title] ?? 0))) || 1;
      const cell = (/** @type {(typeof rows)[0]} */ { metrics }) => [
        scoreOrDash(metrics[title]),
        bar(Math.abs(metrics[title] ?? 0) / largest),
      ];
      return { title, cell };
    }),
  ];
  return table(columns, rows);
}

/** A chart needs one value for each place along its axis. @param {number[]} xs @param {number[]} ys */
function withoutRepeats(xs, ys) {
  const isKept = (/** @type {number} */ _, /** @type {number} */ index) =>
    xs[index] !== xs[index + 1];
  return { xs: xs.filter(isKept), ys: ys.filter(isKept) };
}

class EvaluationPanels {
  /** @type {LineChart[]} */
  charts = [];
  drawn = "";

  /** @param {Job} job @param {Course} course */
  show(job, { end }) {
    const version = `${identityOf(job)} ${job.state} ${darkScheme.matches}`;
    showIf("evaluation-panel", end?.models);
    showIf("segments-panel", end?.segments);
    if (!end?.models || version === this.drawn) return;
    this.drawn = version;
    fill("evaluation", ...(end.requirements ?? []).map(verdictNotice), modelsTable(end));
    fill("segments", segmentsTable(end));
    this.drawCurves(end);
  }

  /** @param {JobEvent} end */
  drawCurves({ models = [], curves = [] }) {
    const parent = byId("model-curves");
    const share = {
      format: (/** @type {number} */ value) => fixed(value, 2),
      space: 50,
      fromZero: true,
    };
    for (const chart of this.charts.splice(0)) chart.close();
    parent.replaceChildren();
    for (const { title, remark, x, y } of curves.some(Boolean) ? MODEL_CURVES : []) {
      const box = make("div");
      parent.append(make("figure", make("figcaption", make("b", title), ` ${remark}`), box));
      const lines = curves.flatMap((points, index) =>
        points ? [{ label: models[index].model, ...withoutRepeats(points[x], points[y]) }] : [],
      );
      const chart = new LineChart(box, share, share);
      chart.show(lines, [0, 1]);
      this.charts.push(chart);
    }
  }
}
