#include "executor/table/feature_warnings.h"

#include "common/text.h"

#include <ctype.h>

/* A text column looks like an id if it has this many values, and one for every other row. */
#define ID_LIKE_NAMES_MIN 50
#define LISTED_COLUMNS_MAX 8

/* The columns that one warning is about. */
struct culprits {
    struct buffer text;
    size_t count;
};

static void blame(struct culprits *culprits, const char *name) {
    if (culprits->count++ < LISTED_COLUMNS_MAX)
        buffer_printf(&culprits->text, "%s\"%s\"", culprits->count > 1 ? ", " : "", name);
}

static void warn_about(const struct settling *settling, struct culprits *culprits,
                       const char *warning) {
    if (culprits->count > LISTED_COLUMNS_MAX)
        buffer_printf(&culprits->text, " and %zu more", culprits->count - LISTED_COLUMNS_MAX);
    if (culprits->count > 0)
        settling_note(settling, "warn", "column%s %s: %s", plural(culprits->count),
                      buffer_text(&culprits->text), warning);
    buffer_free(&culprits->text);
}

static bool has_unseen_names(const struct settling *settling, const struct feature *feature) {
    for (size_t set = 0; set < settling->set_count; set++) {
        const struct column_summary *column = summary_find(&settling->sets[set], feature->name);
        for (size_t i = 0; column != NULL && i < dictionary_count(&column->names); i++)
            if (dictionary_find(&feature->categories, dictionary_name(&column->names, i)) ==
                NO_CODE)
                return true;
    }
    return false;
}

/* Without letter case, full-width forms, spaces and a last full stop. */
static void fold_name(struct bytes name, struct buffer *out) {
    out->size = 0;
    while (name.size > 0) {
        const uint8_t *at = name.data;
        size_t size = utf8_character_size(name);
        bool is_wide =
            size == 3 && at[0] == 0xef && (at[1] == 0xbc || (at[1] == 0xbd && at[2] < 0x9f));
        uint8_t ascii = is_wide ? at[2] - (at[1] == 0xbc ? 0x60 : 0x20) : at[0];
        bool is_space = ascii == ' ' || (at[0] == 0xc2 && at[1] == 0xa0);
        if (ascii >= 0x80 && !is_space)
            buffer_append(out, at, size);
        else if (!is_space && (ascii != '.' || name.size > size))
            buffer_append(out, &(uint8_t){tolower(ascii)}, 1);
        name = (struct bytes){at + size, name.size - size};
    }
}

/* They stay apart, as they would in pandas, but one is likely a slip. */
static void warn_about_lookalikes(const struct settling *settling, const struct feature *feature) {
    struct dictionary folded = {0};
    struct buffer text = {0};
    for (size_t code = 0; code < dictionary_count(&feature->categories); code++) {
        struct bytes name = dictionary_name(&feature->categories, code);
        fold_name(name, &text);
        uint32_t first = dictionary_add(&folded, buffer_bytes(&text));
        if (first == code)
            continue;
        struct bytes other = dictionary_name(&feature->categories, first);
        settling_note(settling, "warn",
                      "column \"%s\": \"%.*s\" and \"%.*s\" differ only in letter case, "
                      "spaces or a full stop, and count as two categories",
                      feature->name, BYTES_ARG(other), BYTES_ARG(name));
        break;
    }
    dictionary_free(&folded);
    buffer_free(&text);
}

/* macOS writes an accent as a character of its own, so that one word can have two spellings. */
static bool mixes_accent_forms(const struct feature *feature) {
    const struct buffer *text = &feature->categories.bytes;
    bool composed = false, separate = false;
    for (size_t i = 1; i < text->size; i++) {
        composed |= text->data[i - 1] >= 0xc3 && text->data[i - 1] <= 0xc5;
        separate |= text->data[i] == 0xcc && isalpha(text->data[i - 1]);
    }
    return composed && separate;
}

void warn_about_features(const struct settling *settling, const struct schema *schema) {
    struct culprits codes = {0}, ids = {0}, accents = {0}, rounded = {0}, empty = {0}, unseen = {0};
    array_each (feature, &schema->features) {
        const struct column_summary *column = summary_find(settling->sets, feature->name);
        size_t names = dictionary_count(&column->names);
        if (names >= ID_LIKE_NAMES_MIN && names * 2 > column->present)
            blame(&ids, feature->name);
        else
            warn_about_lookalikes(settling, feature);
        if (mixes_accent_forms(feature))
            blame(&accents, feature->name);
        if (feature->lacks_categories)
            blame(&codes, feature->name);
        if (column->present == 0)
            blame(&empty, feature->name);
        if (settling->roles->min_category_count <= 1 && has_unseen_names(settling, feature))
            blame(&unseen, feature->name);
    }
    array_each (column, &settling->sets->columns)
        if (column->loses_digits)
            blame(&rounded, column->name);
    warn_about(settling, &ids,
               "most values occur once, like an id, which invites overfitting; see --drop");
    warn_about(settling, &rounded,
               "integers above 16,777,216 lose digits as float32, so near values look alike");
    warn_about(settling, &accents,
               "accents are written in two Unicode forms, which count as different categories");
    warn_about(settling, &codes, LACKING_CATEGORIES_WARNING);
    warn_about(settling, &empty, "every value is missing");
    warn_about(settling, &unseen, "categories that the model does not know count as missing");
}

void warn_about_columns_beside_sparse(const struct settling *settling) {
    struct culprits unused = {0};
    array_each (column, &settling->sets->columns)
        if (role_of(settling->roles, column->name) == ROLE_FEATURE)
            blame(&unused, column->name);
    warn_about(settling, &unused, "not used beside sparse rows; query ids need --group");
}
