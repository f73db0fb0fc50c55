#include "executor/table/settle.h"

#include "common/text.h"
#include "executor/table/feature_warnings.h"
#include "executor/table/headings.h"
#include "executor/table/name_patterns.h"
#include "executor/table/text/token.h"

void settling_note(const struct settling *settling, const char *how, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    json_array_append_new(settling->notes,
                          json_pack("{so}", how, json_readable(buffer_bytes(&text))));
    buffer_free(&text);
}

static int compare_texts(const void *left, const void *right) {
    const struct bytes *a = left, *b = right;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static int compare_integers(const void *left, const void *right) {
    const struct bytes *a = left, *b = right;
    bool negative = a->data[0] == '-';
    if (negative != (b->data[0] == '-'))
        return negative ? -1 : 1;
    int order = a->size != b->size ? (a->size > b->size ? 1 : -1) : compare_texts(a, b);
    return negative ? -order : order;
}

struct dictionary settle_names(const struct dictionary *names, bool integers) {
    ARRAY(struct bytes) order = {0};
    struct dictionary sorted = {0};
    for (size_t code = 0; code < dictionary_count(names); code++)
        array_push(&order, dictionary_name(names, code));
    array_sort(&order, integers ? compare_integers : compare_texts);
    array_each (name, &order)
        dictionary_add(&sorted, *name);
    array_free(&order);
    return sorted;
}

/* Kinds of one family mean the same by a number. */
static enum column_kind family_of(enum column_kind kind) {
    return kind == KIND_BOOLEAN || kind == KIND_INTEGER ? KIND_REAL : kind;
}

static bool check_present(const struct settling *settling, const struct summary *set,
                          const char *name, struct error *error) {
    const struct column_summary *column = summary_find(set, name);
    const char *lacking = column ? column->absent_from : set->dense_file;
    if (column != NULL && column->problem != NULL)
        return fail(error, "%s", column->problem);
    if (lacking == NULL || set->rows == 0)
        return true;
    return fail(error, "%s has no column \"%s\", which %s; leave it out with --drop", lacking, name,
                set == settling->sets ? "other files have" : "the training data has");
}

bool settle_kind(const struct settling *settling, const char *name, enum column_kind *out,
                 struct error *error) {
    bool by_name = dictionary_has(&settling->roles->categorical, name);
    const char *file = NULL, *example = NULL;
    *out = KIND_EMPTY;
    for (size_t set = 0; set < settling->set_count; set++) {
        const struct column_summary *column = summary_find(&settling->sets[set], name);
        if (!check_present(settling, &settling->sets[set], name, error))
            return false;
        for (enum column_kind kind = 0; column != NULL && kind < KIND_COUNT; kind++) {
            if (column->kind_files[kind] == NULL)
                continue;
            if (file != NULL && !by_name && family_of(kind) != family_of(*out))
                return fail(error,
                            "column \"%s\" is %s (%s) in %s, but %s (%s) in %s; make the files "
                            "agree, or use --drop or --categorical",
                            name, kind_name(family_of(*out)), example, file,
                            kind_name(family_of(kind)), column->kind_examples[kind],
                            column->kind_files[kind]);
            if (kind > *out) {
                *out = kind;
                file = column->kind_files[kind];
                example = column->kind_examples[kind];
            }
        }
    }
    return true;
}

static bool check_named(const struct dictionary *named, const char *flag, bool takes_patterns,
                        const struct summary *train, struct error *error) {
    for (size_t i = 0; i < dictionary_count(named); i++) {
        struct bytes name = dictionary_name(named, i);
        if (dictionary_find(&train->all_names, name) != NO_CODE)
            continue;
        char *wanted = bytes_to_text(name);
        if (takes_patterns && names_are_covered(wanted, &train->all_names)) {
            free(wanted);
            continue;
        }
        char *hint = summary_suggest_column(train, wanted);
        error_set(error, ERROR_FAILED, "%s: the data has no column \"%s\"%s", flag, wanted, hint);
        free(hint);
        free(wanted);
        return false;
    }
    return true;
}

/* XGBoost stores numbered categories only within int64. Larger ones are stored as text. */
static enum column_storage storage_for(const struct column_summary *column) {
    bool has_negative = false;
    for (size_t code = 0; code < dictionary_count(&column->names); code++) {
        struct value value = value_of_text(dictionary_name(&column->names, code), DECIMAL_POINT);
        if (value.kind != KIND_INTEGER || value.whole != (int64_t)value.whole)
            return 0;
        has_negative |= value.whole < 0;
    }
    return column->integer == STORAGE_U64 && has_negative ? STORAGE_I64 : column->integer;
}

/* A column keeps its commonest name at least, and so stays one of categories. The caller frees
 * them. */
static struct dictionary common_names(const struct column_summary *column, uint64_t count_min) {
    struct dictionary common = {0};
    size_t commonest = 0, count = dictionary_count(&column->names);
    for (size_t code = 0; code < count; code++) {
        if (count_min <= 1 || column->counts.items[code] >= count_min)
            dictionary_add(&common, dictionary_name(&column->names, code));
        else if (column->counts.items[code] > column->counts.items[commonest])
            commonest = code;
    }
    if (count > 0 && dictionary_count(&common) == 0)
        dictionary_add(&common, dictionary_name(&column->names, commonest));
    return common;
}

static bool add_feature(const struct settling *settling, const struct column_summary *column,
                        struct schema *schema, struct error *error) {
    struct feature feature = {0};
    if (!settle_kind(settling, column->name, &feature.kind, error))
        return false;
    struct dictionary names = common_names(column, settling->roles->min_category_count);
    size_t count = dictionary_count(&names), most = settling->roles->max_categories,
           rare = dictionary_count(&column->names) - count;
    feature.name = xstrdup(column->name);
    feature.kind = column->present > 0 ? feature.kind : KIND_EMPTY;
    feature.categorical = count > 0;
    feature.integer = feature.categorical && feature.kind != KIND_TEXT ? storage_for(column) : 0;
    feature.had_no_gaps = dictionary_has(&names, "") && column->present == settling->sets->rows;
    feature.categories = settle_names(&names, feature.integer != 0);
    array_push(&schema->features, feature);
    dictionary_free(&names);
    if (count > most)
        return fail(error,
                    "column \"%s\" has %s different values, more than %s; " MANY_CATEGORIES_ADVICE,
                    column->name, format_count(count).text, format_count(most).text);
    if (rare > 0)
        settling_note(
            settling, "say",
            "column \"%s\" keeps %s of its %s categories, and the rare ones count as missing",
            column->name, format_count(count).text, format_count(count + rare).text);
    return true;
}

/* Where the label stood, and how wide a file without a header was, let scoring match by position.
 */
static void note_layout(const struct settling *settling, struct schema *schema) {
    const struct dictionary *names = &settling->sets->all_names;
    if (settling->roles->has_no_header) {
        for (size_t code = 0; code < dictionary_count(names); code++) {
            char *name = bytes_to_text(dictionary_name(names, code));
            schema->unnamed_columns += invented_name_number(name) != SIZE_MAX;
            free(name);
        }
        return;
    }
    uint32_t label = dictionary_find(names, bytes_of_text(settling->roles->info.items[0].name));
    array_each (feature, &schema->features)
        schema->features_after_label +=
            label != NO_CODE && dictionary_find(names, bytes_of_text(feature->name)) > label;
}

/* A column that is named outright keeps that place, even if an earlier pattern covers it. */
static bool add_listed(const struct settling *settling, const char *word, bool *is_added,
                       struct schema *schema, struct error *error) {
    const struct roles *roles = settling->roles;
    const struct summary *train = settling->sets;
    if (summary_find(train, word) != NULL)
        return add_feature(settling, summary_find(train, word), schema, error);
    for (size_t slot = 0; slot < train->columns.count; slot++) {
        const char *name = train->columns.items[slot].name;
        if (is_added[slot] || !name_is_covered(word, name) ||
            dictionary_has(&roles->features, name) || role_if_covered(roles, name) != ROLE_FEATURE)
            continue;
        is_added[slot] = true;
        if (!add_feature(settling, &train->columns.items[slot], schema, error))
            return false;
    }
    return true;
}

static bool choose_features(const struct settling *settling, struct schema *schema,
                            struct error *error) {
    const struct roles *roles = settling->roles;
    const struct summary *train = settling->sets;
    bool listed = dictionary_count(&roles->features) > 0, ok = true;
    bool *is_added = xcalloc(train->columns.count + 1, sizeof(bool));
    for (size_t i = 0; ok && i < dictionary_count(&roles->features); i++) {
        char *word = bytes_to_text(dictionary_name(&roles->features, i));
        ok = add_listed(settling, word, is_added, schema, error);
        free(word);
    }
    free(is_added);
    for (size_t i = 0; ok && !listed && i < train->columns.count; i++)
        if (role_of(roles, train->columns.items[i].name) == ROLE_FEATURE)
            ok = add_feature(settling, &train->columns.items[i], schema, error);
    schema->width = schema->features.count;
    note_layout(settling, schema);
    return ok;
}

static bool check_against_model(const struct settling *settling, struct schema *model,
                                struct error *error) {
    if (model->features.count == 0)
        return fail(error, "--init: the model has no feature names, so only sparse data fits it");
    array_each (feature, &model->features) {
        enum column_kind kind;
        if (!settle_kind(settling, feature->name, &kind, error))
            return false;
        const struct column_summary *column = summary_find(settling->sets, feature->name);
        bool named = dictionary_count(&column->names) > 0;
        /* Only a dataset can be so, since it was loaded without the model. */
        if (feature->categorical && !named && column->present > 0)
            return fail(
                error,
                "--init: the model takes column \"%s\" as categories: load it with --categorical",
                feature->name);
        if (!feature->categorical && (kind == KIND_TEXT || named))
            return fail(error,
                        "--init: column \"%s\" holds categories, but the model takes numbers",
                        feature->name);
        if (feature->categorical || kind == KIND_EMPTY)
            continue;
        if (feature->kind == KIND_EMPTY)
            feature->kind = kind;
        if (family_of(kind) == family_of(feature->kind))
            continue;
        if (!model->is_foreign)
            return fail(error, "--init: column \"%s\" is %s, but the model takes %s", feature->name,
                        kind_name(kind), kind_name(family_of(feature->kind)));
        settling_note(settling, "warn", FOREIGN_TIME_WARNING, feature->name);
        feature->kind = kind;
    }
    return true;
}

static bool settle_sparse(const struct settling *settling, struct schema *schema,
                          struct error *error) {
    size_t width = settling->sets->sparse_present.count;
    if (schema->features.count > 0)
        return fail(error, "--init: the model takes named columns, but the data is sparse");
    if (schema->width > 0 && width > schema->width)
        return fail(error, "--init: the data has feature %zu, but the model's last is %zu",
                    width - 1, schema->width - 1);
    warn_about_columns_beside_sparse(settling);
    schema->width = schema->width ? schema->width : width;
    schema->sparse = true;
    return true;
}

bool settle_features(const struct settling *settling, struct schema *schema, struct error *error) {
    const char *dense = NULL, *sparse = NULL;
    for (size_t set = 0; set < settling->set_count; set++) {
        dense = dense ? dense : settling->sets[set].dense_file;
        sparse = sparse ? sparse : settling->sets[set].sparse_file;
    }
    if (dense != NULL && sparse != NULL)
        return fail(error, "%s is a table, but %s has sparse rows: use one sort", dense, sparse);
    if (!check_named(&settling->roles->dropped, "--drop", true, settling->sets, error) ||
        !check_named(&settling->roles->categorical, "--categorical", false, settling->sets, error))
        return false;
    bool ok = sparse          ? settle_sparse(settling, schema, error)
              : schema->width ? check_against_model(settling, schema, error)
                              : choose_features(settling, schema, error);
    if (ok && schema->width == 0)
        return fail(error, "no column is left to be a feature");
    if (ok)
        warn_about_features(settling, schema);
    return ok;
}

uint64_t feature_present(const struct summary *train, const struct schema *schema, size_t feature) {
    if (schema->sparse)
        return feature < train->sparse_present.count ? train->sparse_present.items[feature] : 0;
    const struct column_summary *column = summary_find(train, schema->features.items[feature].name);
    uint64_t present = column ? column->present : 0;
    for (size_t code = 0; column != NULL && code < column->counts.count; code++)
        if (dictionary_find(&schema->features.items[feature].categories,
                            dictionary_name(&column->names, code)) == NO_CODE)
            present -= column->counts.items[code];
    return present;
}
