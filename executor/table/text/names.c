#include "executor/table/text/names.h"

#include "executor/table/text/dialect.h"

static unsigned quoting_of(const struct converter *converter, const struct cell_batch *batch) {
    /* Hive folders have a name of their own for a missing value. */
    if (converter->dialect == NULL)
        return QUOTES_ALL_TEXT | HAS_BARE_EMPTY;
    unsigned quoting = dialect_quoting(converter->dialect, converter->index);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->cells[i].size == 0)
            quoting |= batch->quoted[i] ? HAS_QUOTED_EMPTY : HAS_BARE_EMPTY;
    return quoting;
}

/* For a column that has empty text among its known categories. */
static bool empty_is_category(const struct converter *converter, unsigned quoting, bool is_quoted) {
    bool tells_apart = quoting & (is_quoted ? HAS_BARE_EMPTY : QUOTES_ALL_TEXT | HAS_QUOTED_EMPTY);
    if (tells_apart)
        return is_quoted;
    if (converter->settled.had_no_gaps)
        return true;
    read_warn(
        converter->options, converter->name,
        "column \"%s\": empty text is a category, but the file does not tell it from a missing "
        "value; an empty cell is taken as missing, and \"\" as that category",
        converter->name);
    return is_quoted;
}

void names_classify(const struct converter *converter, struct cell_batch *batch) {
    struct dictionary fragile = dictionary_from_json(converter->settled.fragile_categories);
    bool has_fragile = dictionary_count(&fragile) > 0 && !converter->is_verbatim;
    unsigned quoting = has_fragile ? quoting_of(converter, batch) : 0;
    uint8_t *classes = array_reserve(&batch->classes, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        struct bytes *cell = &batch->cells[i];
        bool is_quoted = batch->quoted[i], is_present;
        if (converter->dialect != NULL && converter->dialect->is_spaced &&
            !(has_fragile && dictionary_find(&fragile, *cell) != NO_CODE))
            text_take(cell, " ");
        if (converter->is_verbatim) {
            is_present = cell->size > 0 || is_quoted;
        } else if (!has_fragile || dictionary_find(&fragile, *cell) == NO_CODE) {
            *cell = token_trim(*cell);
            is_present = converter->has_default_markers ? !token_is_missing(*cell) : cell->size > 0;
        } else if (cell->size == 0) {
            is_present = empty_is_category(converter, quoting, is_quoted);
        } else {
            /* R quotes all its text, and leaves bare only the NA that is missing. */
            is_present = is_quoted || !(quoting & QUOTES_ALL_TEXT) || !token_is_missing(*cell);
        }
        classes[i] = is_present ? TOKEN_WORD : TOKEN_MISSING;
    }
    dictionary_free(&fragile);
}
