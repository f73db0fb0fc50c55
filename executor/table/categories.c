#include "executor/table/categories.h"

#include "executor/table/text/token.h"

#define SEVERAL_CODES (NO_CODE - 1)

/* Equal for equal values of one kind. A float32 column must find what a double named. */
static void write_meaning(struct value value, struct buffer *out) {
    buffer_append(out, &(uint8_t){value.kind}, 1);
    if (value.kind == KIND_TEXT)
        buffer_append(out, value.text.data, value.text.size);
    else if (value.kind == KIND_REAL)
        buffer_append(out, &(float){(float)value.number}, sizeof(float));
    else
        buffer_append(out, &value.whole, sizeof(value.whole));
}

static void add_meaning(struct category_finder *finder, struct value value, uint32_t code) {
    struct buffer key = {0};
    write_meaning(value, &key);
    uint32_t slot = dictionary_add(&finder->meanings, buffer_bytes(&key));
    if (slot == finder->codes.count)
        array_push(&finder->codes, code);
    else if (finder->codes.items[slot] != code)
        finder->codes.items[slot] = SEVERAL_CODES;
    buffer_free(&key);
}

static uint32_t find_meaning(const struct category_finder *finder, struct value value) {
    struct buffer key = {0};
    write_meaning(value, &key);
    uint32_t slot = dictionary_find(&finder->meanings, buffer_bytes(&key));
    buffer_free(&key);
    return slot == NO_CODE ? NO_CODE : finder->codes.items[slot];
}

static bool is_bit(struct value value) {
    return value.kind == KIND_BOOLEAN ||
           (value.kind == KIND_INTEGER && (value.whole == 0 || value.whole == 1));
}

static struct value as_text(struct bytes text) {
    return (struct value){KIND_TEXT, .text = token_trim(text)};
}

static void index_meanings(struct category_finder *finder) {
    const struct dictionary *categories = &finder->feature->categories;
    size_t count = dictionary_count(categories), bits[2] = {0}, wholes = 0;
    bool has_large = false;
    for (uint32_t code = 0; code < count; code++) {
        struct bytes name = dictionary_name(categories, code);
        struct value value = value_of_text(name, DECIMAL_POINT);
        add_meaning(finder, as_text(name), code);
        if (value.kind != KIND_EMPTY)
            add_meaning(finder, value, code);
        if (is_bit(value))
            bits[(size_t)value.whole]++;
        wholes += value.kind == KIND_INTEGER;
        has_large |= value.kind == KIND_INTEGER && value.whole != (int64_t)value.whole;
    }
    finder->are_numbers = finder->feature->integer != 0 || (has_large && wholes == count);
    finder->are_booleans = count == 2 && bits[0] == 1 && bits[1] == 1;
    finder->is_ready = true;
}

static uint32_t find_typed(const struct category_finder *finder, struct value cell) {
    uint32_t code = find_meaning(finder, cell);
    if (code != NO_CODE)
        return code;
    if (is_bit(cell) && (finder->are_booleans || finder->are_numbers))
        return find_meaning(
            finder,
            (struct value){cell.kind == KIND_BOOLEAN ? KIND_INTEGER : KIND_BOOLEAN, cell.whole});
    /* Times that --categorical made categories are named by their seconds. */
    if (cell.kind == KIND_TIME && finder->are_numbers && cell.whole % 1000000 == 0)
        return find_meaning(finder, (struct value){KIND_INTEGER, cell.whole / 1000000});
    return NO_CODE;
}

/* Text is its own name, so "7" is not "007". Only times, booleans and numbered categories have
 * other spellings. Text that fits several is a category of its own, and unseen. */
static uint32_t find_text(const struct category_finder *finder, struct bytes text) {
    uint32_t code = find_meaning(finder, as_text(text));
    struct value spelt = value_of_text(text, DECIMAL_POINT);
    bool has_spellings = spelt.kind == KIND_TIME || (is_bit(spelt) && finder->are_booleans) ||
                         (value_is_number(spelt) && finder->are_numbers);
    if (code == NO_CODE && has_spellings)
        code = find_typed(finder, spelt);
    return code == SEVERAL_CODES ? NO_CODE : code;
}

enum category_match category_find(struct category_finder *finder, struct value cell,
                                  uint32_t *code) {
    const struct feature *feature = finder->feature;
    char digits[CELL_DIGITS_BYTES];
    struct bytes name;
    if (cell.kind == KIND_EMPTY)
        return CATEGORY_MISSING;
    if ((cell.kind == KIND_TEXT || feature->integer != 0) &&
        value_name(cell, digits, &name) == CELL_PRESENT &&
        (*code = dictionary_find(&feature->categories, name)) != NO_CODE)
        return CATEGORY_FOUND;
    /* As it would be in CSV, where training may have met it. */
    if (cell.kind == KIND_TEXT && token_is_missing(token_trim(cell.text)))
        return CATEGORY_MISSING;
    if (!finder->is_ready)
        index_meanings(finder);
    *code = cell.kind == KIND_TEXT ? find_text(finder, cell.text) : find_typed(finder, cell);
    if (*code != NO_CODE)
        return *code == SEVERAL_CODES ? CATEGORY_AMBIGUOUS : CATEGORY_FOUND;
    bool is_gap = cell.kind == KIND_TEXT && finder->are_numbers &&
                  token_read(token_trim(cell.text), 0).class == TOKEN_GAP;
    return is_gap ? CATEGORY_MISSING : CATEGORY_UNSEEN;
}

bool category_fail_ambiguous(const struct column *column, size_t row, struct error *error) {
    return fail(
        error,
        "column \"%s\" is %s, and several of the model's categories could mean %.15g; store "
        "the column as text",
        column->field.name, kind_name(column->field.kind), column_number(column, row));
}

void category_finder_free(struct category_finder *finder) {
    dictionary_free(&finder->meanings);
    array_free(&finder->codes);
}
