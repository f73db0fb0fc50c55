#include "executor/score/comparison.h"

#include "common/conditions.h"
#include "common/text.h"
#include "proto/requirements.h"

#include <math.h>

/* Of Student's t for 95%, with one degree of freedom fewer than there are groups. */
#define T_QUANTILE 2.093
enum { FAILURES_SHOWN_MAX = 20 };

static double score_of(const json_t *metrics, const char *name) {
    const json_t *score = json_object_get(metrics, name);
    return json_is_number(score) ? json_number_value(score) : NAN;
}

/* By the means of batches, or by the jackknife. */
static double standard_error(const json_t *by_group, const char *name, bool leaves_group_out) {
    double differences[COMPARED_GROUPS], mean = 0, squares = 0;
    for (size_t i = 0; i < COMPARED_GROUPS; i++) {
        const json_t *pair = json_array_get(by_group, i);
        differences[i] =
            score_of(json_array_get(pair, 1), name) - score_of(json_array_get(pair, 0), name);
        mean += differences[i] / COMPARED_GROUPS;
    }
    for (size_t i = 0; i < COMPARED_GROUPS; i++)
        squares += pow(differences[i] - mean, 2);
    double others = COMPARED_GROUPS - 1;
    return sqrt(squares / COMPARED_GROUPS * (leaves_group_out ? others : 1 / others));
}

json_t *comparison_of(const json_t *first, const json_t *last, const json_t *by_group,
                      bool leaves_group_out) {
    json_t *comparison = json_object();
    const char *name;
    const json_t *unused;
    json_object_foreach ((json_t *)last, name, unused) {
        double difference = score_of(last, name) - score_of(first, name);
        double reach = T_QUANTILE * standard_error(by_group, name, leaves_group_out);
        if (!isnan(difference) && !text_starts_with(name, "threshold@"))
            json_object_set_new(comparison, name,
                                json_pack("{so so so}", "value", json_finite(difference), "low",
                                          json_finite(difference - reach), "high",
                                          json_finite(difference + reach)));
    }
    return comparison;
}

struct verdict {
    const struct requirement *requirement;
    json_t *failures;
    json_int_t failed, unjudged;
};

/* `scope` is all rows or a segment. Only in a segment is a score without a value let pass. */
static void judge_scope(struct verdict *verdict, const json_t *scope) {
    const struct requirement *requirement = verdict->requirement;
    const json_t *models = json_object_get(scope, "models");
    const json_t *first = json_object_get(json_array_get(models, 0), "metrics"),
                 *last = json_object_get(json_array_get(models, json_array_size(models) - 1),
                                         "metrics");
    double score = score_of(last, requirement->metric);
    double bound =
        requirement->bound + (requirement->is_relative ? score_of(first, requirement->metric) : 0);
    unsigned order = score < bound    ? ORDER_LESS
                     : score > bound  ? ORDER_GREATER
                     : score == bound ? ORDER_EQUAL
                                      : 0;
    json_t *segment = json_object_get(scope, "segment");
    if (order == 0 && segment != NULL)
        verdict->unjudged++;
    else if (!(order & requirement->passes) && verdict->failed++ < FAILURES_SHOWN_MAX)
        json_array_append_new(verdict->failures,
                              json_pack("{sO* so so}", "segment", segment, "score",
                                        json_finite(score), "bound", json_finite(bound)));
}

void comparison_judge(const json_t *spec, json_t *details) {
    requirement_list requirements = {0};
    json_t *verdicts = json_array(), *segment;
    bool has_passed = true;
    requirements_read(spec, &requirements, &(struct error){0});
    array_each (requirement, &requirements) {
        struct verdict verdict = {requirement, json_array()};
        size_t index;
        judge_scope(&verdict, details);
        json_array_foreach (json_object_get(details, "segments"), index, segment)
            judge_scope(&verdict, segment);
        has_passed &= verdict.failed == 0;
        json_array_append_new(
            verdicts, json_pack("{ss sb sI so sI}", "requirement", requirement->text, "passed",
                                verdict.failed == 0, "failure_count", verdict.failed, "failures",
                                verdict.failures, "unjudged_segments", verdict.unjudged));
    }
    if (requirements.count > 0)
        json_object_update_new(
            details, json_pack("{sO sb}", "requirements", verdicts, "passed", has_passed));
    json_decref(verdicts);
    requirements_free(&requirements);
}
