#include "common/hash.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/boost/constraints.h"
#include "executor/boost/memory_needs.h"
#include "executor/boost/objective.h"
#include "executor/boost/params.h"
#include "executor/boost/sampling.h"
#include "executor/steps/earlier_model.h"
#include "executor/steps/summaries.h"
#include "executor/table/text/types.h"
#include "executor/table/time_split.h"
#include "executor/table/weighing.h"
#include "proto/job_options.h"
#include "proto/job_spec.h"
#include "proto/release.h"
#include "proto/search.h"

#include <math.h>

struct schema_step {
    struct task *task;
    const struct schema_arguments *arguments;
    struct summaries summaries;
    struct earlier_model earlier;
    struct roles roles;
    size_t twins;
};

/* Takes the reference. */
static void pass_on_notes(const struct schema_step *step, json_t *notes) {
    for (size_t i = 0; !step->arguments->is_quiet && i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        if (json_get_text(note, "say") != NULL)
            task_say(step->task, "%s", json_get_text(note, "say"));
        else
            task_warn(step->task, "%s", json_get_text(note, "warn"));
    }
    json_decref(notes);
}

static bool find_types(const struct schema_step *step, json_t **types, struct error *error) {
    const struct summaries *summaries = &step->summaries;
    json_t *notes = json_array();
    bool has_types = step->arguments->has_types, has_model = step->earlier.schema.width > 0;
    struct type_evidence evidence = {summaries->findings, summaries->sets.items,
                                     has_types || has_model ? 0 : summaries->sets.count};
    bool ok = types_settle(evidence, task_spec(step->task), notes, NULL, types, error);
    if (has_types)
        json_array_clear(notes); /* the first pass has told them */
    pass_on_notes(step, notes);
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

/* What a matrix depends on besides the rows, by the name under which a change is reported. */
static json_t *describe_binning(const json_t *spec, const json_t *settled) {
    const json_t *schema = json_object_get(settled, "schema");
    json_t *share = json_object_get(spec, "sample-negatives");
    size_t max_bin = params_max_bin(json_object_get(settled, "params"));
    return json_pack(
        "{so sb sI sb sb sb sf so sb sb}", "--sample-negatives",
        hash_of(json_pack("[O?O?]", share, share ? json_object_get(schema, "classes") : NULL)),
        "the device", spec_wants_gpus(spec), "max_bin", (json_int_t)max_bin, "--cuts",
        spec_has_exact_cuts(spec), "--balance", edges_follow_balance(spec), "the weighing of rows",
        edges_follow_weights(spec), "--valid-fraction", json_get_number(spec, "valid-fraction", 0),
        "the choice of features",
        hash_of(json_pack("[O?O?]", json_object_get(schema, "features"),
                          json_object_get(schema, "width"))),
        "the release",
        spec_is_of_0_1(spec) && json_array_size(json_object_get(settled, "gapped")) > 0,
        "the layout", json_get_bool(settled, "has_twins"));
}

static void raise_needs(struct memory_needs *most, const struct memory_needs *needs) {
    most->fixed = fmax(most->fixed, needs->fixed);
    most->train_row = fmax(most->train_row, needs->train_row);
    most->valid_row = fmax(most->valid_row, needs->valid_row);
    most->info_row = fmax(most->info_row, needs->info_row);
    most->matrix_row = fmax(most->matrix_row, needs->matrix_row);
    most->gpu_row = fmax(most->gpu_row, needs->gpu_row);
    most->gpu_conversion_row = fmax(most->gpu_conversion_row, needs->gpu_conversion_row);
    most->bin = fmax(most->bin, needs->bin);
    most->histogram_bin = fmax(most->histogram_bin, needs->histogram_bin);
    most->bins = fmax(most->bins, needs->bins);
    most->histograms = fmax(most->histograms, needs->histograms);
}

static void report_costs(const struct schema_step *step, json_t *params,
                         struct schema_report *report) {
    const json_t *spec = task_spec(step->task);
    const struct summary *train = step->summaries.sets.items;
    const struct schema *schema = &step->earlier.schema;
    size_t folds = json_get_int(spec, "folds", 0), index;
    json_t *trials = search_parameter_sets(spec, params), *trial;
    json_array_foreach (trials, index, trial) {
        struct memory_needs needs =
            memory_needs(train, schema, &step->roles, trial, folds, step->twins);
        struct round_work work = round_work(train, schema, &step->roles, trial, folds, step->twins);
        memory_needs_add_functions(&needs, spec, &step->roles, trial);
        raise_needs(&report->needs, &needs);
        report->work.trees += work.trees / (double)json_array_size(trials);
        report->work.levels += work.levels / (double)json_array_size(trials);
        report->work.nodes += work.nodes / (double)json_array_size(trials);
        report->work.row_cells = work.row_cells;
        report->follows_ranks |= params_follow_ranks(trial, spec);
    }
    json_decref(trials);
}

static void report(const struct schema_step *step, const json_t *settled, json_t *params) {
    const json_t *spec = task_spec(step->task);
    const struct schema *schema = &step->earlier.schema;
    json_t *classes = hash_of(json_pack("[O?]", schema->classes));
    struct schema_report report = {.features = schema->width,
                                   .objective = json_get_text(params, "objective"),
                                   .binning = describe_binning(spec, settled),
                                   .classes = json_string_value(classes),
                                   .weighs_rows =
                                       edges_follow_weights(spec) && !spec_has_exact_cuts(spec)};
    report.kept_share = json_get_number(settled, "kept_share", 1);
    report.is_sparse = schema->sparse;
    report_costs(step, params, &report);
    array_each (summary, &step->summaries.sets)
        report.dropped_rows += summary->dropped_rows;
    task_report(step->task, (struct step_report){STEP_SCHEMA, &report});
    json_decref(report.binning);
    json_decref(classes);
}

static void deliver(const struct schema_step *step, json_t *params) {
    const struct summary *train = step->summaries.sets.items;
    const struct schema *schema = &step->earlier.schema;
    json_t *present = json_array(), *gapped = json_array();
    double cells = (double)train->rows * (double)schema->width, missing = cells;
    for (size_t i = 0; i < schema->width; i++) {
        uint64_t count = feature_present(train, schema, i);
        json_array_append_new(present, json_integer((json_int_t)count));
        if (feature_has_gaps(train, schema, i))
            json_array_append_new(gapped, json_integer((json_int_t)i));
        missing -= (double)count;
    }
    json_t *result =
        json_pack("{sf so sO so sf so sb}", "kept_share",
                  sampling_kept_share(task_spec(step->task), train, schema), "schema",
                  schema_to_json(schema), "params", params, "present", present, "missing_share",
                  missing / cells, "gapped", gapped, "has_twins", step->twins > 0);
    task_write_json(step->task, result);
    report(step, result, params);
    json_decref(result);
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

/* Nothing here depends on the workers, so a job keeps its layout whatever becomes of them. */
static size_t plan_twins(const struct schema_step *step, json_t *params) {
    const struct schema *schema = &step->earlier.schema;
    bool is_allowed = params_allow_twins(params, task_spec(step->task)) &&
                      constraints_can_spread(params, schema->width);
    return is_allowed ? count_twins(step->summaries.sets.items, schema) : 0;
}

static bool make_schema(struct schema_step *step, struct error *error) {
    const json_t *spec = task_spec(step->task);
    struct earlier_model *earlier = &step->earlier;
    struct settling settling = {&step->roles, step->summaries.sets.items,
                                step->summaries.sets.count, json_array()};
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
        constraints_resolve(params, schema, error) &&
        params_check_gpu_trees(params, 1, schema_has_categories(schema), error);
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
    if (ok)
        time_split_warn(&settling, spec, schema);
    pass_on_notes(step, settling.notes);
    if (ok) {
        step->twins = plan_twins(step, params);
        deliver(step, params);
    }
    json_decref(borrowed);
    json_decref(params);
    return ok;
}

bool schema_step(struct task *task, const struct schema_arguments *arguments, struct error *error) {
    struct schema_step step = {task, arguments};
    json_t *types = NULL;
    bool ok = earlier_model_read(arguments->earlier_model.bytes, &step.earlier, error);
    roles_init(&step.roles, task_spec(task), &step.earlier.schema);
    ok = ok &&
         summaries_read(arguments->summaries.items, arguments->summaries.count,
                        spec_set_count(task_spec(task)), &step.summaries, error) &&
         find_types(&step, &types, error) &&
         (types != NULL ? task_attach_json(task, types, error) : make_schema(&step, error));
    json_decref(types);
    summaries_free(&step.summaries);
    roles_free(&step.roles);
    earlier_model_free(&step.earlier);
    return ok;
}
