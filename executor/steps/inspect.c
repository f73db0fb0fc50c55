/* Reads the data as training would, but spools nothing, and collects problems instead of failing.
 */
#include "executor/steps/pieces.h"
#include "executor/steps/summaries.h"
#include "executor/table/layout.h"
#include "executor/table/loader.h"
#include "executor/table/name_patterns.h"
#include "executor/table/settle.h"
#include "executor/table/text/census.h"
#include "executor/table/text/types.h"

/* These keep the report within the size of a message. */
#define SHOWN_COLUMNS_MAX 2000
#define SHOWN_PROBLEMS_MAX 100
#define SHOWN_CATEGORIES_MAX 3

static bool take_batch(void *loader, const struct batch *batch, struct error *error) {
    return loader_add(loader, batch, batch->picks, error);
}

static bool partition_done(void *loader, struct reader *reader, struct error *error) {
    (void)error;
    loader_count_dropped(loader, reader->dropped_rows);
    return true;
}

static bool inspect_piece(void *types, struct piece *piece, struct error *error) {
    const struct task *task = piece->pieces->task;
    /* The loader takes every column for a feature, whose faults it notes without failing. */
    struct roles roles, plain = {0};
    roles_init(&roles, task_spec(task), NULL);
    plain.categorical = roles.categorical;
    plain.markers = roles.markers;
    plain.label_markers = roles.label_markers;
    plain.max_categories = roles.max_categories;
    plain.min_category_count = roles.min_category_count;
    plain.drop_bad_rows = roles.drop_bad_rows;
    struct loader *loader = loader_new(&plain, NULL, true);
    struct read_options options = {.spec = task_spec(task),
                                   .types = types,
                                   .wants = roles_want,
                                   .context = &roles,
                                   .findings = json_object(),
                                   .is_tolerant = true};
    bool ok = piece_scan(piece, 0, &options,
                         &(struct scan_visitor){take_batch, partition_done, loader}, error);
    json_t *result =
        summaries_json(json_pack("[o]", summary_to_json(loader_summary(loader))), options.findings);
    piece_write_json(piece, result);
    json_decref(result);
    loader_free(loader);
    roles_free(&roles);
    return ok;
}

bool inspect_step(struct task *task, const struct inspect_arguments *arguments,
                  struct error *error) {
    struct pieces pieces;
    struct summaries summaries = {0};
    json_t *types = NULL;
    bool ok = pieces_open(&pieces, task, &arguments->share, true, error) &&
              input_read_json(arguments->types, &types, error) &&
              pieces_read(&pieces, 0, inspect_piece, types, error) &&
              pieces_collect(&pieces, summaries_append, &summaries, error);
    if (ok)
        summaries_write(&summaries, task);
    summaries_free(&summaries);
    json_decref(types);
    pieces_close(&pieces);
    return ok;
}

static void add_problem(json_t *problems, const struct error *problem) {
    json_array_append_new(problems, json_readable(bytes_of_text(problem->message)));
}

static void check_info_column(const struct summary *summary, const char *name, const json_t *spec,
                              json_t *problems) {
    const struct column_summary *column = summary_find(summary, name);
    struct error problem;
    if (column == NULL) {
        char *hint = summary_suggest_column(summary, name);
        error_set(&problem, ERROR_FAILED, "there is no column \"%s\"%s", name, hint);
        free(hint);
    } else if (column->present < summary->rows && column->problem == NULL &&
               !json_get_bool(spec, "drop-bad-rows")) {
        uint64_t missing = summary->rows - column->present;
        error_set(&problem, ERROR_FAILED,
                  "column \"%s\" is missing in %s row%s; --drop-bad-rows drops such rows", name,
                  format_count(missing).text, plural(missing));
    } else {
        return;
    }
    add_problem(problems, &problem);
}

static enum role role_shown(const struct settling *settling, const char *name) {
    const struct roles *roles = settling->roles;
    bool is_covered = false;
    for (size_t i = 0; !is_covered && i < dictionary_count(&roles->features); i++) {
        char *word = bytes_to_text(dictionary_name(&roles->features, i));
        is_covered = summary_find(settling->sets, word) == NULL && name_is_covered(word, name);
        free(word);
    }
    return role_of_heading(roles, &(struct heading){name, .is_covered = is_covered});
}

static json_t *describe_column(const struct settling *settling, const struct column_summary *column,
                               enum column_kind kind) {
    static const char *const role_names[] = {"unused", "feature", "label", "upper bound",
                                             "weight", "margin",  "group"};
    size_t count = dictionary_count(&column->names);
    double missing = 1 - (double)column->present / (double)settling->sets->rows;
    json_t *described = json_pack("{ss ss ss}", "name", column->name, "type",
                                  column->problem ? "unusable"
                                  : count > 0     ? "category"
                                                  : kind_name(kind),
                                  "role", role_names[role_shown(settling, column->name)]);
    if (column->problem != NULL)
        return described;
    json_object_set_new(described, "missing", json_finite(missing));
    if (count > 0) {
        json_t *examples = json_array();
        for (size_t i = 0; i < count && i < SHOWN_CATEGORIES_MAX; i++)
            json_array_append_new(
                examples, json_string(example_make(0, dictionary_name(&column->names, i)).text));
        json_object_set_new(described, "categories", json_integer((json_int_t)count));
        json_object_set_new(described, "examples", examples);
    }
    if (count == 0 && column->present > 0) {
        json_object_set_new(described, "min", json_finite(column->min));
        json_object_set_new(described, "max", json_finite(column->max));
    }
    return described;
}

/* Columns with a problem are dropped from `roles`, so that the others can still be settled. */
static json_t *describe_columns(const struct settling *settling, struct roles *roles,
                                json_t *problems) {
    json_t *columns = json_array();
    for (size_t i = 0; i < settling->sets->columns.count; i++) {
        const struct column_summary *column = &settling->sets->columns.items[i];
        enum column_kind kind = KIND_EMPTY;
        struct error problem;
        if (!settle_kind(settling, column->name, &kind, &problem)) {
            add_problem(problems, &problem);
            dictionary_add(&roles->dropped, bytes_of_text(column->name));
        }
        if (i < SHOWN_COLUMNS_MAX)
            json_array_append_new(columns, describe_column(settling, column, kind));
    }
    return columns;
}

static void describe_rows(const struct summary *summary, const json_t *spec, json_t *notes,
                          json_t *problems, json_t *report) {
    struct roles roles;
    roles_init(&roles, spec, NULL);
    struct settling settling = {&roles, summary, 1, notes};
    size_t before = json_array_size(problems);
    for (size_t i = 0; !roles.label_implied && i < roles.info.count; i++)
        check_info_column(summary, roles.info.items[i].name, spec, problems);
    if (roles.group != NULL)
        check_info_column(summary, roles.group, spec, problems);
    bool lacks_features = false;
    for (size_t i = 0; i < json_array_size(json_object_get(spec, "features")); i++) {
        const char *name = json_string_value(json_array_get(json_object_get(spec, "features"), i));
        if (summary_find(summary, name) == NULL && !names_are_covered(name, &summary->slots)) {
            check_info_column(summary, name, spec, problems);
            lacks_features = true;
        }
    }
    json_object_set_new(report, "columns", describe_columns(&settling, &roles, problems));
    struct schema schema = {0};
    struct error problem;
    if (!lacks_features && settle_features(&settling, &schema, &problem)) {
        double bytes = training_bytes_per_row(summary, &schema, count_twins(summary, &schema)) *
                       (double)summary->rows;
        json_object_set_new(report, "features", json_integer((json_int_t)schema.width));
        json_object_set_new(report, "sparse", json_boolean(schema.sparse));
        json_object_set_new(report, "memory_bytes", json_integer((json_int_t)bytes));
    } else if (json_array_size(problems) == before) {
        add_problem(problems, &problem);
    }
    schema_free(&schema);
    roles_free(&roles);
}

static json_t *first_few(json_t *array) {
    while (json_array_size(array) > SHOWN_PROBLEMS_MAX)
        json_array_remove(array, json_array_size(array) - 1);
    return array;
}

/* Takes `notes`. */
static json_t *texts_of(json_t *notes) {
    json_t *texts = json_array(), *note;
    size_t index;
    json_array_foreach (notes, index, note)
        json_array_append(texts,
                          json_object_get(note, json_get_text(note, "say") ? "say" : "warn"));
    json_decref(notes);
    return texts;
}

bool merge_inspections_step(struct task *task, const struct inspection_arguments *arguments,
                            struct error *error) {
    struct summaries merged;
    json_t *notes = json_array(), *problems = json_array(), *types = NULL;
    bool ok =
        summaries_read(arguments->summaries.items, arguments->summaries.count, 1, &merged, error);
    const struct summary *summary = merged.sets.items;
    struct type_evidence evidence = {merged.findings, summary, arguments->has_types ? 0 : 1};
    ok = ok && types_settle(evidence, task_spec(task), notes, problems, &types, error);
    json_t *details = json_pack("{sI sI}", "rows", (json_int_t)summary->rows, "dropped_rows",
                                (json_int_t)summary->dropped_rows);
    if (types != NULL)
        ok = task_attach_json(task, types, error);
    else if (ok && summary->rows > 0)
        describe_rows(summary, task_spec(task), notes, problems, details);
    else if (json_array_size(problems) == 0)
        json_array_append_new(problems, json_string("there are no rows"));
    json_t *warnings = texts_of(notes);
    task_report(task,
                STEP_REPORT(MERGE_INSPECTIONS, details, first_few(problems), first_few(warnings)));
    json_decref(details);
    json_decref(problems);
    json_decref(warnings);
    json_decref(types);
    summaries_free(&merged);
    return ok;
}
