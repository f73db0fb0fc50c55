#include "executor/table/text/sightings.h"

#include <math.h>

struct column_sightings sightings_gather(const struct summary *sets, size_t set_count,
                                         const char *column) {
    struct column_sightings seen = {.min = INFINITY, .max = -INFINITY};
    for (size_t set = 0; set < set_count; set++) {
        const struct column_summary *summary = summary_find(&sets[set], column);
        if (summary == NULL)
            continue;
        for (enum column_kind kind = 0; kind < KIND_COUNT; kind++)
            seen.has_kind[kind] |= summary->kind_files[kind] != NULL;
        for (size_t code = 0; code < dictionary_count(&summary->names); code++)
            dictionary_add(&seen.names, dictionary_name(&summary->names, code));
        seen.min = fminf(seen.min, summary->min);
        seen.max = fmaxf(seen.max, summary->max);
    }
    return seen;
}

static size_t count_whole_pairs(const struct dictionary *names) {
    static const char *const pairs[][2] = {
        {"t", "f"},        {"T", "F"},        {"y", "n"},        {"Y", "N"},
        {"yes", "no"},     {"Yes", "No"},     {"YES", "NO"},     {"1", "0"},
        {"true", "false"}, {"True", "False"}, {"TRUE", "FALSE"},
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        count += dictionary_has(names, pairs[i][0]) && dictionary_has(names, pairs[i][1]);
    return count;
}

bool sightings_are_booleans(const struct column_sightings *seen) {
    size_t count = dictionary_count(&seen->names);
    if (!seen->has_kind[KIND_TEXT] || seen->has_kind[KIND_TIME])
        return false;
    for (size_t code = 0; code < count; code++) {
        struct value value = value_of_text(dictionary_name(&seen->names, code), DECIMAL_POINT);
        if (value.kind != KIND_BOOLEAN &&
            !(value.kind == KIND_INTEGER && (value.whole == 0 || value.whole == 1)))
            return false;
    }
    if (seen->has_kind[KIND_INTEGER] || seen->has_kind[KIND_REAL])
        return seen->min >= 0 && seen->max <= 1 && count_whole_pairs(&seen->names) > 0 &&
               !dictionary_has(&seen->names, "1");
    return seen->has_kind[KIND_BOOLEAN] ||
           (count > 2 && 2 * count_whole_pairs(&seen->names) == count);
}

static bool some_name_spells(const struct dictionary *names, enum text_type type) {
    for (size_t code = 0; code < dictionary_count(names); code++) {
        struct value value = value_of_text(dictionary_name(names, code), DECIMAL_POINT);
        if (type == TYPE_TIME ? value.kind == KIND_TIME : value_is_number(value))
            return true;
    }
    return false;
}

bool sightings_need_text(const struct column_sightings *seen, const struct verdict *in_text,
                         bool is_categorical, bool has_fragile_names) {
    if (in_text->type == TYPE_TEXT || in_text->type == TYPE_UNKNOWN)
        return has_fragile_names;
    /* Otherwise a stray word in one Parquet file would turn a CSV's numbers into categories. */
    return seen->has_kind[KIND_TEXT] && !in_text->was_read_as_text &&
           (is_categorical || some_name_spells(&seen->names, in_text->type));
}
