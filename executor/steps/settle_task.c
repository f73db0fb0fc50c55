#include "common/hash.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/boost/constraints.h"
#include "executor/boost/memory_needs.h"
#include "executor/boost/objective.h"
#include "executor/boost/params.h"
#include "executor/steps/builtins.h"
#include "executor/steps/earlier_model.h"
#include "executor/table/text/types.h"
#include "executor/table/weighing.h"
#include "proto/job_options.h"
#include "proto/release.h"

enum { INPUT_BARRIER, INPUT_EARLIER_MODEL, INPUT_FIRST_LOAD };

/* All loads together. */
struct merged {
    struct summary *sets;
    size_t set_count;
    json_t *first_rows; /* by share and set: the rows before it */
    json_t *findings;   /* by share */
};

static bool merge_load(struct merged *merged, struct bytes result, struct error *error) {
    json_t *load = json_from_bytes(result, error);
    if (load == NULL)
        return false;
    json_t *first_rows = json_array();
    for (size_t set = 0; set < merged->set_count; set++) {
        json_array_append_new(first_rows, json_integer((json_int_t)merged->sets[set].rows));
        summary_merge(&merged->sets[set], json_array_get(json_object_get(load, "sets"), set));
    }
    json_object_set_new(merged->first_rows, format_count(json_get_int(load, "share", 0)).text,
                        first_rows);
    json_array_append(merged->findings, json_object_get(load, "findings"));
    json_decref(load);
    return true;
}

/* Takes the reference. */
static void pass_on_notes(struct task *task, json_t *notes) {
    bool told_before = json_get_bool(task_arguments(task), "quiet");
    for (size_t i = 0; !told_before && i < json_array_size(notes); i++)
        task_note(task, json_incref(json_array_get(notes, i)));
    json_decref(notes);
}

static bool settle_types(struct task *task, const struct merged *merged, bool has_model,
                         json_t **types, struct error *error) {
    json_t *notes = json_array();
    bool is_second_pass = json_object_get(task_arguments(task), "types") != NULL;
    struct type_evidence evidence = {merged->findings, merged->sets,
                                     is_second_pass || has_model ? 0 : merged->set_count};
    bool ok = types_settle(evidence, task_spec(task), notes, NULL, types, error);
    if (is_second_pass)
        json_array_clear(notes); /* the first pass has told them */
    pass_on_notes(task, notes);
    return ok;
}

static bool check_rows(const struct settling *settling, const json_t *spec, struct error *error) {
    size_t first_named = 1 + spec_holds_rows_out(spec);
    for (size_t set = 0; set < settling->set_count; set++) {
        const struct summary *summary = &settling->sets[set];
        const json_t *valid = json_array_get(json_object_get(spec, "valid"), set - first_named);
        if (summary->dropped_rows > 0)
            settling_note(settling, "warn", "dropped %s bad %s row%s",
                          format_count(summary->dropped_rows).text, set ? "validation" : "training",
                          plural(summary->dropped_rows));
        if (summary->rows > 0)
            continue;
        if (set == SET_TRAIN)
            return fail(error, "there are no rows to train on%s",
                        summary->dropped_rows ? ": all were dropped as bad" : "");
        if (set >= first_named)
            return fail(error, "--valid %s has no rows", url_shown(json_string_value(valid)).text);
        if (json_object_get(spec, "valid-where") != NULL)
            return fail(error, "--valid-where chooses no rows");
    }
    return true;
}

/* Takes the reference. */
static json_t *hash_of(json_t *value) {
    struct buffer text = {0};
    json_write(&text, value);
    json_t *hash = json_hash(hash_bytes(buffer_bytes(&text)));
    buffer_free(&text);
    json_decref(value);
    return hash;
}

static bool has_exact_cuts(const json_t *spec) {
    const char *cuts = json_get_text(spec, "cuts");
    return cuts != NULL && strcmp(cuts, "exact") == 0;
}

/* What a matrix depends on besides the rows, by the name under which a change is reported. */
static json_t *describe_binning(const json_t *spec, const json_t *schema, const json_t *params) {
    return json_pack("{sb sI sb sb sb sf so}", "the device", spec_wants_gpus(spec), "max_bin",
                     (json_int_t)params_max_bin(params), "--cuts", has_exact_cuts(spec),
                     "--balance", edges_follow_balance(spec), "the weighing of rows",
                     edges_follow_weights(spec), "--valid-fraction",
                     json_get_number(spec, "valid-fraction", 0), "the choice of features",
                     hash_of(json_pack("[O?O?]", json_object_get(schema, "features"),
                                       json_object_get(schema, "width"))));
}

static void deliver(struct task *task, const struct merged *merged, const struct schema *schema,
                    const struct roles *roles, json_t *params) {
    json_t *present = json_array();
    uint64_t dropped_rows = 0;
    double cells = (double)merged->sets->rows * (double)schema->width, missing = cells;
    for (size_t i = 0; i < schema->width; i++) {
        uint64_t count = feature_present(merged->sets, schema, i);
        json_array_append_new(present, json_integer((json_int_t)count));
        missing -= (double)count;
    }
    for (size_t set = 0; set < merged->set_count; set++)
        dropped_rows += merged->sets[set].dropped_rows;
    json_t *settled = json_pack("{so sO sO so sf}", "schema", schema_to_json(schema), "params",
                                params, "first_rows", merged->first_rows, "present", present,
                                "missing_share", missing / cells);
    task_write_json(task, settled);
    task_report(
        task,
        json_pack("{sb so so sI sO sI so}", "weighs",
                  edges_follow_weights(task_spec(task)) && !has_exact_cuts(task_spec(task)),
                  "binning",
                  describe_binning(task_spec(task), json_object_get(settled, "schema"), params),
                  "classes", hash_of(json_pack("[O?]", schema->classes)), "features",
                  (json_int_t)schema->width, "objective", json_object_get(params, "objective"),
                  "dropped_rows", (json_int_t)dropped_rows, "needs",
                  memory_needs(merged->sets, schema, roles, params,
                               json_get_int(task_spec(task), "folds", 0))));
    json_decref(settled);
}

/* Work of release 0.1 inherits none, and its earlier model may be a checkpoint of its own. */
static void inherit_params(const struct settling *settling, const json_t *spec,
                           const struct earlier_model *earlier, json_t *params) {
    if (earlier->objective == NULL || spec_is_of_0_1(spec))
        return;
    json_t *inherited = kept_params_inherit(&earlier->kept, params);
    json_t *notes = kept_params_notes(&earlier->kept, inherited, spec);
    json_array_extend(settling->notes, notes);
    json_decref(notes);
    json_decref(inherited);
}

static bool settle(struct task *task, const struct merged *merged, const struct roles *roles,
                   struct earlier_model *earlier, struct error *error) {
    const json_t *spec = task_spec(task);
    struct settling settling = {roles, merged->sets, merged->set_count, json_array()};
    struct schema *schema = &earlier->schema;
    json_t *params = params_from_spec(spec);
    inherit_params(&settling, spec, earlier, params);
    if (earlier->objective != NULL)
        json_object_set_new(params, "objective", json_string(earlier->objective));
    if (earlier->class_count > 0)
        json_object_set_new(params, "num_class", json_sprintf("%d", (int)earlier->class_count));
    /* The roles borrow these from the schema, which is about to get new ones. */
    json_t *borrowed = json_pack("[O?O?]", schema->labels, schema->missing);
    bool ok =
        check_rows(&settling, spec, error) && settle_features(&settling, schema, error) &&
        objective_settle(&settling, spec, earlier->objective != NULL, params, schema, error) &&
        constraints_resolve(params, schema, error);
    if (json_object_get(spec, "missing") != NULL) {
        json_decref(schema->missing);
        schema->missing = json_incref(json_object_get(spec, "missing"));
    }
    schema_keep_conventions(schema, spec);
    if (schema->margins != NULL && json_object_get(spec, "base-margin") == NULL)
        settling_note(&settling, "warn",
                      "the model of --init was trained with --base-margin, and goes on without");
    json_decref(schema->margins);
    schema->margins = json_incref(json_object_get(spec, "base-margin"));
    pass_on_notes(task, settling.notes);
    if (ok)
        deliver(task, merged, schema, roles, params);
    json_decref(borrowed);
    json_decref(params);
    return ok;
}

bool settle_task(struct task *task, struct error *error) {
    size_t set_count = spec_set_count(task_spec(task));
    struct merged merged = {xcalloc(set_count, sizeof(struct summary)), set_count, json_object(),
                            json_array()};
    struct earlier_model earlier;
    struct roles roles;
    json_t *types = NULL;
    bool ok = earlier_model_read(task_input(task, INPUT_EARLIER_MODEL), &earlier, error);
    roles_init(&roles, task_spec(task), &earlier.schema);
    for (size_t i = INPUT_FIRST_LOAD; ok && i < task_input_count(task); i++)
        ok = merge_load(&merged, task_input(task, i), error);
    ok = ok && settle_types(task, &merged, earlier.schema.width > 0, &types, error);
    if (types != NULL)
        task_report(task, json_pack("{so}", "types", types));
    else
        ok = ok && settle(task, &merged, &roles, &earlier, error);
    for (size_t set = 0; set < set_count; set++)
        summary_free(&merged.sets[set]);
    free(merged.sets);
    json_decref(merged.first_rows);
    json_decref(merged.findings);
    roles_free(&roles);
    earlier_model_free(&earlier);
    return ok;
}
