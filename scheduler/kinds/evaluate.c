/* Evaluating: once the shares are scored, one step works out the metrics of all rows. */
#include "scheduler/kinds/kinds.h"
#include "scheduler/kinds/scoring.h"

static void finish(struct job *job, struct step_result *result) {
    const struct scoring *scoring = job_state(job);
    json_object_update(scoring->summary, REPORT_OF(METRICS, result)->details);
    const json_t *models = json_object_get(scoring->summary, "models");
    if (json_array_size(models) == 1)
        json_object_set(scoring->summary, "metrics",
                        json_object_get(json_array_get(models, 0), "metrics"));
    job_finish(job, json_incref(scoring->summary));
}

static void advance(struct job *job) {
    static const struct step_hooks hooks = {finish};
    const struct scoring *scoring = job_state(job);
    size_t model_count = json_array_size(json_object_get(job_spec(job), "model"));
    if (!scoring_advance(job, STEP_MEASURE, model_count, false))
        return;
    job_phase(job, "metrics");
    job_add_step(job, &(struct job_step){STEP_CALL(METRICS, {scoring->models.items, model_count},
                                                   {scoring->scores.items, scoring->scores.count}),
                                         .hooks = &hooks});
}

const struct job_kind evaluate_job = {"evaluate", sizeof(struct scoring), NULL, advance,
                                      SCORING_CALLBACKS};
