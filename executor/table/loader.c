#include "executor/table/loader.h"

#include "common/files.h"
#include "common/hash.h"
#include "common/url.h"
#include "executor/memory_budget.h"
#include "executor/table/categories.h"
#include "executor/table/fold_key.h"
#include "executor/table/name_patterns.h"
#include "executor/table/spool.h"

#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#define EXAMPLE_BYTES_MAX 40
/* A spool holds codes as floats. */
#define NAMES_MAX (1U << 24)
/* A dictionary's index of a name. */
#define NAME_BYTES 32
/* A summary is also held as JSON, as the text of that, and merged with others. */
#define SUMMARY_COPIES 8
/* A larger chunk is freed at once, as the reader's claim for it may be given up. */
#define KEPT_CHUNK_BYTES_MAX (4U << 20)

/* What the summaries of all threads' loaders have grown by. */
static _Atomic uint64_t all_summary_bytes;

/* A column of the batch that goes into the spool. */
struct input {
    const struct column *column;
    enum role role;
    bool named; /* it is spooled as codes */
    uint32_t slot;
};

struct loader {
    const struct roles *roles;
    struct category_finder *finders; /* by feature of the model, if there is one */
    struct summary summary;
    char *path;
    int fd;
    uint64_t spooled_bytes;
    uint64_t summary_bytes; /* of names, and of the counts of sparse features */
    bool tolerant;
    /* For the current batch. */
    const struct batch *batch;
    char *file;
    ARRAY(struct input) inputs;
    const struct column *group, *fold_key;
    ARRAY(uint32_t) good_rows;
    struct buffer memory;
};

struct loader *loader_new(const struct roles *roles, const char *spool_path, bool tolerant) {
    struct loader *loader = NEW(struct loader);
    *loader = (struct loader){roles, .path = spool_path ? xstrdup(spool_path) : NULL, .fd = -1,
                              .tolerant = tolerant};
    size_t known = roles->model != NULL ? roles->model->features.count : 0;
    loader->finders = xcalloc(known + 1, sizeof(struct category_finder));
    for (size_t i = 0; i < known; i++)
        loader->finders[i].feature = &roles->model->features.items[i];
    return loader;
}

static const struct markers *markers_for(const struct loader *loader, enum role role) {
    return role == ROLE_FEATURE ? &loader->roles->markers : &loader->roles->label_markers;
}

static bool check_columns(const struct loader *loader, struct error *error) {
    const struct roles *roles = loader->roles;
    const struct batch *batch = loader->batch;
    if (roles->label_implied && batch->sparse.starts == NULL)
        return fail_usage(error, "name the column to predict with --label");
    array_each (column, &roles->info)
        if (batch_column(batch, column->name) == NULL)
            return reader_fail_absent(batch->reader, column->name, error);
    if (roles->group != NULL && loader->group == NULL)
        return reader_fail_absent(batch->reader, roles->group, error);
    /* A validation set has no folds. */
    if (roles->fold_key != NULL && loader->fold_key == NULL && !loader->tolerant)
        return reader_fail_absent(batch->reader, roles->fold_key, error);
    if (loader->fold_key != NULL && loader->fold_key->field.kind == KIND_NESTED)
        return fail_usage(error, "column \"%s\" is nested, and cannot make folds", roles->fold_key);
    for (size_t i = 0; i < dictionary_count(&roles->features); i++) {
        char *name = bytes_to_text(dictionary_name(&roles->features, i));
        const struct column_summary *column = summary_find(&loader->summary, name);
        bool ok =
            (column ? !column->absent_from
                    : roles->model == NULL && names_are_covered(name, &loader->summary.slots)) ||
            reader_fail_absent(batch->reader, name, error);
        free(name);
        if (!ok)
            return false;
    }
    return true;
}

/* Finds each column's role and slot. */
static void match_columns(struct loader *loader) {
    const struct batch *batch = loader->batch;
    struct summary *summary = &loader->summary;
    loader->inputs.count = 0;
    loader->group = loader->roles->group ? batch_column(batch, loader->roles->group) : NULL;
    loader->fold_key =
        loader->roles->fold_key ? batch_column(batch, loader->roles->fold_key) : NULL;
    for (size_t i = 0; i < batch->column_count; i++) {
        const struct field *field = &batch->columns[i].field;
        const struct heading *heading = reader_find(batch->reader, field->name);
        enum role role = heading != NULL ? role_of_heading(loader->roles, heading)
                                         : role_of(loader->roles, field->name);
        if (role == ROLE_UNUSED || role == ROLE_GROUP)
            continue;
        bool named =
            field->kind == KIND_TEXT || dictionary_has(&loader->roles->categorical, field->name);
        const struct column_summary *column = summary_column(summary, field->name);
        array_push(&loader->inputs, (struct input){&batch->columns[i], role, named,
                                                   column - summary->columns.items});
    }
    if (loader->inputs.count < summary->columns.count) {
        bool *here = xcalloc(summary->columns.count, sizeof(bool));
        array_each (input, &loader->inputs)
            here[input->slot] = true;
        for (size_t slot = 0; slot < summary->columns.count; slot++)
            if (!here[slot])
                keep_first(&summary->columns.items[slot].absent_from, loader->file);
        free(here);
    }
    array_each (heading, &batch->reader->headings)
        dictionary_add(&summary->all_names, bytes_of_text(heading->name));
    keep_first(batch->sparse.starts ? &summary->sparse_file : &summary->dense_file, loader->file);
}

/* Why a row with this value cannot be trained on, or NULL. */
static const char *fault_of(enum role role, float value) {
    if (isinf(value) && !(role == ROLE_UPPER && value > 0))
        return "is infinite or too large for float32";
    if (isnan(value) && role != ROLE_FEATURE)
        return role == ROLE_UPPER ? "is missing (an open bound is inf)" : "is missing";
    return role == ROLE_WEIGHT && value < 0 ? "is negative" : NULL;
}

static bool fail_at_value(const struct loader *loader, const struct input *input, size_t row,
                          const char *fault, struct error *error) {
    static const char *const nouns[] = {
        [ROLE_FEATURE] = "value", [ROLE_LABEL] = "label",   [ROLE_UPPER] = "upper bound",
        [ROLE_WEIGHT] = "weight", [ROLE_MARGIN] = "margin", [ROLE_GROUP] = "query id"};
    error_set(error, ERROR_FAILED, "column \"%s\": the %s %s; --drop-bad-rows drops such rows",
              input->column->field.name, nouns[input->role], fault);
    return batch_fail_at(loader->batch, row, error);
}

static void mark_bad_rows(const struct loader *loader, const struct input *input,
                          struct picks picks, float *values, bool *bad) {
    const struct markers *markers = markers_for(loader, input->role);
    char digits[CELL_DIGITS_BYTES];
    struct bytes name;
    if (input->column->field.kind == KIND_NESTED || (input->named && input->role == ROLE_FEATURE))
        return;
    if (!input->named)
        column_to_floats(input->column, picks, markers, values);
    for (size_t i = 0; i < picks.count; i++)
        bad[i] |= input->named ? column_name(input->column, picked(picks, i), markers, digits,
                                             &name) == CELL_MISSING
                               : fault_of(input->role, values[i]) != NULL;
}

static struct picks without_bad_rows(struct loader *loader, struct picks picks) {
    const struct sparse_rows *sparse = &loader->batch->sparse;
    float *values = xcalloc(picks.count, sizeof(float));
    bool *bad = xcalloc(picks.count, sizeof(bool));
    array_each (input, &loader->inputs)
        mark_bad_rows(loader, input, picks, values, bad);
    if (loader->group != NULL)
        mark_bad_rows(loader, &(struct input){loader->group, ROLE_GROUP, true}, picks, values, bad);
    loader->good_rows.count = 0;
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picked(picks, i);
        if (sparse->starts != NULL)
            for (size_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++)
                bad[i] |= isinf(sparse->values[at]) != 0;
        if (!bad[i])
            array_push(&loader->good_rows, row);
    }
    free(bad);
    free(values);
    loader->summary.dropped_rows += picks.count - loader->good_rows.count;
    return (struct picks){loader->good_rows.items, loader->good_rows.count};
}

static bool fail_in_column(const struct loader *loader, const struct column *column, size_t row,
                           struct error *error) {
    error_prefix(error, "column \"%s\"", column->field.name);
    return batch_fail_at(loader->batch, row, error);
}

/* What the summaries would come to if this one grew by `bytes`. */
static uint64_t summaries_need(const struct loader *loader, uint64_t bytes) {
    return all_summary_bytes + bytes + (SUMMARY_COPIES - 1) * (loader->summary_bytes + bytes);
}

static void count_summary_bytes(struct loader *loader, int64_t bytes) {
    loader->summary_bytes += (uint64_t)bytes;
    all_summary_bytes += (uint64_t)bytes;
    memory_hold(bytes);
}

static bool admit_name(struct loader *loader, const struct input *input,
                       const struct dictionary *names, struct bytes name, struct error *error) {
    if (!utf8_is_valid(name) || (name.size > 0 && memchr(name.data, 0, name.size)))
        return fail(error, "it holds bytes that are not UTF-8 text; leave it out with --drop");
    /* Which names are rare shows only when all rows have been read. */
    bool keeps_all = input->role == ROLE_FEATURE && loader->roles->min_category_count > 1;
    size_t most = keeps_all ? NAMES_MAX : loader->roles->max_categories;
    if (dictionary_count(names) >= most)
        return fail(error, "more than %s different values; %s", format_count(most).text,
                    keeps_all                     ? "leave it out with --drop"
                    : input->role == ROLE_FEATURE ? MANY_CATEGORIES_ADVICE
                                                  : "raise --max-categories");
    if (!memory_check(summaries_need(loader, name.size + NAME_BYTES), error,
                      "keeping the names of the categories so far"))
        return false;
    count_summary_bytes(loader, (int64_t)name.size + NAME_BYTES);
    return true;
}

/* NULL unless the input is a categorical feature of the model that is being continued. */
static struct category_finder *finder_for(const struct loader *loader, const struct input *input) {
    const struct roles *roles = loader->roles;
    if (roles->model == NULL || input->role != ROLE_FEATURE)
        return NULL;
    uint32_t index = dictionary_find(&roles->features, bytes_of_text(input->column->field.name));
    return loader->finders[index].feature->categorical ? &loader->finders[index] : NULL;
}

/* Gives a cell the model's own name for it, if the model knows it. */
static bool respell(struct category_finder *finder, struct value *cell) {
    uint32_t code;
    enum category_match match = category_find(finder, *cell, &code);
    if (match == CATEGORY_FOUND)
        *cell =
            (struct value){KIND_TEXT, .text = dictionary_name(&finder->feature->categories, code)};
    cell->kind = match == CATEGORY_MISSING ? KIND_EMPTY : cell->kind;
    return match != CATEGORY_AMBIGUOUS;
}

static bool encode_names(struct loader *loader, const struct input *input, struct picks picks,
                         float *out, struct error *error) {
    struct column_summary *summary = &loader->summary.columns.items[input->slot];
    struct dictionary *names = &summary->names;
    bool counts = input->role == ROLE_LABEL || loader->roles->min_category_count > 1;
    const struct markers *markers = markers_for(loader, input->role);
    struct category_finder *finder = finder_for(loader, input);
    for (size_t i = 0; i < picks.count; i++) {
        char digits[CELL_DIGITS_BYTES];
        struct bytes name;
        size_t row = picked(picks, i);
        struct value cell = value_unless_marked(input->column, row, markers);
        if (finder != NULL && !respell(finder, &cell))
            return category_fail_ambiguous(input->column, row, error) ||
                   batch_fail_at(loader->batch, row, error);
        enum cell_state state = value_name(cell, digits, &name);
        out[i] = NAN;
        if (state == CELL_MISSING)
            continue;
        if (state == CELL_NOT_WHOLE) {
            error_set(error, ERROR_FAILED, "--categorical needs text or whole numbers, not %g",
                      column_number(input->column, row));
            return fail_in_column(loader, input->column, row, error);
        }
        uint32_t code = dictionary_find(names, name);
        if (code == NO_CODE && !admit_name(loader, input, names, name, error))
            return fail_in_column(loader, input->column, row, error);
        code = code == NO_CODE ? dictionary_add(names, name) : code;
        out[i] = (float)code;
        if (counts)
            summary_count_name(summary, code, 1);
    }
    return true;
}

static void note_kind(const struct loader *loader, struct column_summary *summary,
                      const struct column *column, size_t row) {
    enum column_kind kind = column->field.kind;
    if (kind != KIND_TEXT)
        summary_note_integer(summary,
                             kind == KIND_INTEGER && column->field.storage != STORAGE_DECIMAL
                                 ? column->field.storage
                                 : STORAGE_I64);
    if (summary->kind_files[kind] != NULL)
        return;
    summary->kind_files[kind] = xstrdup(loader->file);
    if (kind == KIND_TEXT) {
        struct bytes text = column_text(column, row);
        text.size = text.size < EXAMPLE_BYTES_MAX ? text.size : EXAMPLE_BYTES_MAX;
        summary->kind_examples[kind] = xasprintf("\"%.*s\"", BYTES_ARG(text));
    } else {
        summary->kind_examples[kind] = xasprintf("%.10g", column_number(column, row));
    }
}

static bool convert_column(struct loader *loader, const struct input *input, struct picks picks,
                           float *out, struct error *error) {
    struct column_summary *summary = &loader->summary.columns.items[input->slot];
    if (input->column->field.kind == KIND_NESTED)
        return fail(error,
                    "%s: column \"%s\" is nested, and neither a struct nor a list of numbers of "
                    "one length%s",
                    loader->file, summary->name,
                    input->role == ROLE_FEATURE ? "; leave it out with --drop" : "");
    if (!input->named)
        summary->loses_digits |=
            !column_to_floats(input->column, picks, markers_for(loader, input->role), out);
    else if (!encode_names(loader, input, picks, out, error))
        return false;

    size_t first = 0;
    struct float_tally tally = floats_tally(out, picks.count);
    bool infinite = tally.min == -INFINITY || tally.max == INFINITY;
    bool suspect =
        infinite || (input->role != ROLE_FEATURE && (tally.present < picks.count || tally.min < 0));
    for (size_t i = 0; suspect && i < picks.count; i++)
        if (fault_of(input->role, out[i]) != NULL)
            return fail_at_value(loader, input, picked(picks, i), fault_of(input->role, out[i]),
                                 error);
    summary->min = fminf(summary->min, tally.min);
    summary->max = fmaxf(summary->max, tally.max);
    if (input->role == ROLE_LABEL && !input->named)
        value_set_add(&summary->values, out, picks.count, LABEL_VALUES_MAX);
    for (size_t i = 0; input->role == ROLE_LABEL && i < picks.count; i++)
        summary->sum += out[i];
    summary->present += tally.present;
    while (first < picks.count && isnan(out[first]))
        first++;
    if (first < picks.count)
        note_kind(loader, summary, input->column, picked(picks, first));
    return true;
}

/* A whole number is its own key, whatever its type in the file. Other text is hashed. */
static uint64_t key_of(struct bytes name) {
    size_t first = name.size > 0 && name.data[0] == '-';
    uint64_t key = 0;
    for (size_t i = first; i < name.size; i++) {
        unsigned digit = name.data[i] - '0';
        if (digit > 9 || (key == 0 && i > first) || __builtin_mul_overflow(key, 10, &key) ||
            __builtin_add_overflow(key, digit, &key))
            return hash_bytes(name);
    }
    return name.size == first ? hash_bytes(name) : first ? -key : key;
}

static bool convert_keys(const struct loader *loader, struct picks picks, uint64_t *keys,
                         struct error *error) {
    for (size_t i = 0; i < picks.count; i++) {
        char digits[CELL_DIGITS_BYTES];
        struct bytes name;
        size_t row = picked(picks, i);
        switch (column_name(loader->group, row, &loader->roles->label_markers, digits, &name)) {
        case CELL_PRESENT: keys[i] = key_of(name); break;
        case CELL_MISSING:
            return fail_at_value(loader, &(struct input){loader->group, ROLE_GROUP}, row,
                                 "is missing", error);
        case CELL_NOT_WHOLE:
            error_set(error, ERROR_FAILED, "query ids must be text or exact whole numbers, not %g",
                      column_number(loader->group, row));
            return fail_in_column(loader, loader->group, row, error);
        }
    }
    return true;
}

static bool is_gap(const struct markers *markers, float value) {
    return isnan(value) || markers_have_float(markers, value);
}

static uint64_t count_entries(const struct loader *loader, struct picks picks) {
    const struct sparse_rows *sparse = &loader->batch->sparse;
    uint64_t count = 0;
    for (size_t i = 0; sparse->starts != NULL && i < picks.count; i++) {
        size_t row = picked(picks, i);
        for (size_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++)
            count += !is_gap(&loader->roles->markers, sparse->values[at]);
    }
    return count;
}

/* Every number below the highest is a feature, whether or not any row has it. */
static bool admit_features(struct loader *loader, struct picks picks, struct error *error) {
    const struct sparse_rows *sparse = &loader->batch->sparse;
    size_t known = loader->summary.sparse_present.count, width = MAX(known, sparse->width),
           widest_row = 0;
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picked(picks, i), end = sparse->starts[row + 1];
        if (end > sparse->starts[row] && sparse->indices[end - 1] >= width) {
            width = sparse->indices[end - 1] + 1;
            widest_row = row;
        }
    }
    uint64_t bytes = (width - known) * sizeof(uint64_t);
    if (width > known && !memory_check(summaries_need(loader, bytes), error, "counting %s features",
                                       format_count(width).text))
        return batch_fail_at(loader->batch, widest_row, error);
    count_summary_bytes(loader, (int64_t)bytes);
    if (sparse->width > 0)
        summary_count_sparse(&loader->summary, sparse->width - 1, 0);
    return true;
}

static bool convert_sparse(struct loader *loader, struct picks picks, const struct chunk *chunk,
                           struct error *error) {
    const struct sparse_rows *sparse = &loader->batch->sparse;
    if (!admit_features(loader, picks, error))
        return false;
    size_t count = chunk->starts[0] = 0;
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picked(picks, i);
        for (size_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++) {
            if (isinf(sparse->values[at])) {
                error_set(error, ERROR_FAILED, "feature %u %s; --drop-bad-rows drops such rows",
                          sparse->indices[at], fault_of(ROLE_FEATURE, INFINITY));
                return batch_fail_at(loader->batch, row, error);
            }
            bool gap = is_gap(&loader->roles->markers, sparse->values[at]);
            summary_count_sparse(&loader->summary, sparse->indices[at], !gap);
            if (gap)
                continue;
            chunk->indices[count] = sparse->indices[at];
            chunk->values[count++] = sparse->values[at];
        }
        chunk->starts[i + 1] = count;
    }
    return true;
}

static bool fill_chunk(struct loader *loader, struct picks picks, const struct chunk *chunk,
                       struct error *error) {
    for (size_t i = 0; i < loader->inputs.count; i++) {
        const struct input *input = &loader->inputs.items[i];
        char **problem = &loader->summary.columns.items[input->slot].problem;
        chunk->slots[i] = input->slot;
        uint64_t refusals = memory_refusal_count();
        if (*problem != NULL ||
            convert_column(loader, input, picks, chunk->columns + i * chunk->stride, error))
            continue;
        if (memory_refusal_count() > refusals)
            return false;
        /* Text may yet turn out to be numbers with a stray word, which has a better message. */
        const struct reader *reader = loader->batch->reader;
        bool provisional = input->named && reader->format == &text_format &&
                           read_is_provisional(reader->options, input->column->field.name);
        if (!provisional && !(loader->tolerant && input->role == ROLE_FEATURE))
            return false;
        *problem = xstrdup(error->message);
    }
    for (size_t i = 0; chunk->header.has_fold_keys && i < picks.count; i++)
        chunk->fold_keys[i] =
            fold_key_of(loader->fold_key, picked(picks, i), &loader->roles->label_markers);
    return (!chunk->header.keyed || convert_keys(loader, picks, chunk->keys, error)) &&
           (!chunk->header.sparse || convert_sparse(loader, picks, chunk, error));
}

static bool write_chunk(struct loader *loader, const struct chunk *chunk, struct error *error) {
    loader->spooled_bytes += chunk->size;
    if (loader->fd < 0)
        loader->fd = open(loader->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (loader->fd < 0 || !fd_write_all(loader->fd, loader->memory.data, chunk->size))
        return fail_errno(error, "write to the worker's scratch folder (see --scratch): %s",
                          loader->path);
    return true;
}

bool loader_add(struct loader *loader, const struct batch *batch, struct picks picks,
                struct error *error) {
    if (picks.count == 0)
        return true;
    loader->batch = batch;
    free(loader->file);
    loader->file = xstrdup(url_shown(batch->reader->partition.entry.path).text);
    match_columns(loader);
    if (!check_columns(loader, error))
        return false;
    if (loader->roles->drop_bad_rows && (picks = without_bad_rows(loader, picks)).count == 0)
        return true;
    struct chunk chunk = chunk_make((struct chunk_header){.rows = picks.count,
                                                          .columns = loader->inputs.count,
                                                          .keyed = loader->group != NULL,
                                                          .has_fold_keys = loader->fold_key != NULL,
                                                          .sparse = batch->sparse.starts != NULL,
                                                          .entries = count_entries(loader, picks)},
                                    &loader->memory);
    if (!fill_chunk(loader, picks, &chunk, error))
        return false;
    loader->summary.rows += picks.count;
    bool ok = loader->path == NULL || write_chunk(loader, &chunk, error);
    if (chunk.size > KEPT_CHUNK_BYTES_MAX)
        buffer_free(&loader->memory);
    return ok;
}

void loader_count_dropped(struct loader *loader, uint64_t rows) {
    loader->summary.dropped_rows += rows;
}

uint64_t loader_spooled_bytes(const struct loader *loader) {
    return loader->spooled_bytes;
}

const struct summary *loader_summary(const struct loader *loader) {
    return &loader->summary;
}

void loader_free(struct loader *loader) {
    if (loader == NULL)
        return;
    if (loader->fd >= 0)
        close(loader->fd);
    for (struct category_finder *finder = loader->finders; finder->feature != NULL; finder++)
        category_finder_free(finder);
    free(loader->finders);
    summary_free(&loader->summary);
    count_summary_bytes(loader, -(int64_t)loader->summary_bytes);
    array_free(&loader->inputs);
    array_free(&loader->good_rows);
    buffer_free(&loader->memory);
    free(loader->file);
    free(loader->path);
    free(loader);
}
