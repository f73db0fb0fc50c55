#include "executor/score/scorer_set.h"

#include "executor/boost/classes.h"
#include "executor/table/text/types.h"

#include <sys/param.h>

static bool wants_none(const void *context, const struct heading *heading) {
    (void)context, (void)heading;
    return false;
}

static void want(json_t *types, struct heading *heading, const struct feature *feature) {
    if (heading == NULL)
        return;
    heading->is_wanted = true;
    types_add_feature(types, heading->name, feature);
}

static void want_columns(const struct scorer *scorer, json_t *types) {
    static const struct feature number = {.kind = KIND_REAL}, anything = {.kind = KIND_EMPTY},
                                text = {.kind = KIND_TEXT};
    const struct matching *matching = &scorer->matching;
    const struct schema *schema = &scorer->schema;
    for (size_t i = 0; i < matching->features.count; i++)
        want(types, matching->features.items[i],
             schema->features.count > 0 ? &schema->features.items[i] : &number);
    for (size_t i = 0; i < matching->info.count; i++) {
        enum role role = scorer->roles.info.items[i].role;
        if (role == ROLE_MARGIN || matching->needs_targets)
            want(types, matching->info.items[i],
                 role == ROLE_LABEL && schema->classes != NULL ? &scorer->label : &anything);
    }
    /* A query must have one name, whatever else its batch holds. */
    want(types, matching->group, &text);
    types_add_conventions(types, schema);
}

static bool match_all(const void *context, struct reader *reader, struct error *error) {
    const struct scorer_set *scorers = context;
    json_t *types = (json_t *)scorers->options.types;
    json_object_clear(types);
    for (size_t i = 0; i < scorers->count; i++) {
        if (!matching_run(&scorers->items[i].matching, reader, error))
            return false;
        want_columns(&scorers->items[i], types);
    }
    const char *by = json_get_text(scorers->options.spec, "by");
    struct heading *segments = by != NULL ? reader_find(reader, by) : NULL;
    if (segments != NULL)
        segments->is_kept = true;
    return by == NULL || segments != NULL || reader_fail_absent(reader, by, error);
}

/* A reader must know the words that stand among numbers; each scorer applies its other markers. */
static json_t *spec_for_reading(const struct scorer_set *scorers) {
    json_t *spec = json_deep_copy(scorers->items->spec), *words = json_array(), *marker;
    for (size_t i = 0; i < scorers->count; i++) {
        size_t index;
        json_array_foreach (scorers->items[i].schema.missing, index, marker)
            if (scorers->count == 1 ||
                value_of_text(bytes_of_text(json_string_value(marker)), DECIMAL_POINT).kind ==
                    KIND_TEXT)
                json_array_append(words, marker);
    }
    json_object_update_missing_new(spec, json_pack("{so}", "missing", words));
    return spec;
}

static size_t class_count(const struct scorer *scorer) {
    return text_starts_with(scorer->objective, "multi:")                           ? scorer->groups
           : text_starts_with(scorer->objective, "binary:") && scorer->groups == 1 ? 2
                                                                                   : 0;
}

/* Whether they are 0, 1 and so on in some order, which a model from elsewhere takes as they are. */
static bool are_codes(const json_t *classes) {
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *class = json_array_get(classes, i);
        if (json_is_string(class) || class_number(class) < 0 ||
            class_number(class) >= (float)json_array_size(classes))
            return false;
    }
    return true;
}

/* Only --positive puts classes out of order. */
static bool are_sorted(const json_t *classes) {
    const json_t *first = json_array_get(classes, 0), *second = json_array_get(classes, 1);
    return json_is_string(first) ? strcmp(json_string_value(first), json_string_value(second)) < 0
                                 : json_number_value(first) <= json_number_value(second);
}

static bool lend_labels(struct scorer *scorer, const struct schema *lender, struct error *error) {
    json_t *classes = json_object_get(scorer->spec, "classes");
    size_t count = class_count(scorer);
    if (classes != NULL && json_array_size(classes) != count)
        return fail_usage(error, "--classes names %zu, but the model from elsewhere has %zu",
                          json_array_size(classes), count);
    if (classes == NULL && count > 0 && json_array_size(lender->classes) == count &&
        !are_codes(lender->classes)) {
        char *list = classes_list(classes = lender->classes);
        if (are_sorted(classes))
            scorer_warn(scorer,
                        "the model does not store its classes, so they are taken to be %s, in "
                        "sorted order; say otherwise with --classes",
                        list);
        else
            error_set(error, ERROR_USAGE,
                      "the model from elsewhere does not say which of %s is its class 1; name "
                      "both in its order with --classes",
                      list);
        free(list);
        if (!are_sorted(classes))
            return false;
    }
    scorer_adopt_labels(scorer, lender->labels, classes);
    return true;
}

/* Evaluating scores a whole batch at once, whose features the reader has counted. */
static void limit_batches(struct scorer_set *scorers) {
    struct read_options *options = &scorers->options;
    options->batch_rows_max = SIZE_MAX;
    for (size_t i = 0; i < scorers->count; i++) {
        struct scoring_step step = scorer_step(&scorers->items[i], scorers->items[i].groups, true);
        options->batch_rows_max = MIN(options->batch_rows_max, step.rows);
        options->visitor_bytes = MAX(options->visitor_bytes, step.bytes);
    }
}

bool scorer_set_prepare(struct scorer_set *scorers, struct error *error) {
    static const struct schema none;
    const struct schema *lender = &none;
    for (size_t i = scorers->count; i-- > 0;)
        lender = scorers->items[i].schema.is_foreign ? lender : &scorers->items[i].schema;
    for (size_t i = 0; i < scorers->count; i++) {
        struct scorer *scorer = &scorers->items[i];
        scorer->matching.needs_targets = scorers->wants_labels;
        if (scorers->wants_labels && scorer->schema.is_foreign &&
            !lend_labels(scorer, lender, error))
            return false;
    }
    scorers->options = (struct read_options){.spec = spec_for_reading(scorers),
                                             .types = json_object(),
                                             .wants = wants_none,
                                             .match = match_all,
                                             .context = scorers,
                                             .keeps_empty_rows = !scorers->wants_labels,
                                             .warnings = json_object()};
    if (scorers->wants_labels)
        limit_batches(scorers);
    return true;
}

void scorer_set_free(struct scorer_set *scorers) {
    for (size_t i = 0; i < scorers->count; i++)
        scorer_free(&scorers->items[i]);
    free(scorers->items);
    json_decref((json_t *)scorers->options.spec);
    json_decref((json_t *)scorers->options.types);
    json_decref(scorers->options.warnings);
}
