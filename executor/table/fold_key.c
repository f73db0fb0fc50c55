#include "executor/table/fold_key.h"

#include "common/hash.h"
#include "common/text.h"

#include <math.h>

#define EXACT_MAX ((int64_t)1 << 53)

static uint64_t key_of_number(double number) {
    uint64_t bits;
    number += 0.0; /* -0 is 0 */
    memcpy(&bits, &number, sizeof(bits));
    return bits >> 63 ? ~bits : bits | (uint64_t)1 << 63;
}

/* Past what a double tells apart, each further integer takes the next key. */
static uint64_t key_of_integer(int64_t integer) {
    int64_t near = integer > EXACT_MAX ? EXACT_MAX : integer < -EXACT_MAX ? -EXACT_MAX : integer;
    return key_of_number((double)near) + (uint64_t)(integer - near);
}

static uint64_t key_of_name(struct bytes name) {
    char digits[CELL_DIGITS_BYTES] = {0}, *end;
    if (name.size > 0 && name.size < sizeof(digits)) {
        memcpy(digits, name.data, name.size);
        int64_t integer = strtoll(digits, &end, 10);
        /* "007" is a name. */
        if (*end == '\0' && integer != INT64_MAX && integer != INT64_MIN &&
            (integer == 0 ? name.size == 1 : digits[*digits == '-'] >= '1'))
            return key_of_integer(integer);
    }
    return 1 + hash_bytes(name) % (FOLD_KEY_FIRST_NUMBER - 1);
}

uint64_t fold_key_of(const struct column *column, size_t row, const struct markers *markers) {
    char digits[CELL_DIGITS_BYTES];
    struct bytes name;
    switch (column_name(column, row, markers, digits, &name)) {
    case CELL_PRESENT: return key_of_name(name);
    case CELL_NOT_WHOLE: return key_of_number(column_number(column, row));
    default: return FOLD_KEY_MISSING;
    }
}

bool fold_key_check_time(uint64_t key, const char *column, struct error *error) {
    return key >= FOLD_KEY_FIRST_NUMBER ||
           fail_usage(error, "--fold-mode forward needs times or numbers, but column \"%s\" has %s",
                      column, key == FOLD_KEY_MISSING ? "missing values" : "text");
}

bool fold_values_check(const json_t *spec, uint64_t count, struct error *error) {
    const char *column = json_get_text(spec, "fold-by");
    column = column ? column : json_get_text(spec, "group");
    int folds = (int)json_get_int(spec, "folds", 0);
    if (count >= spec_fold_slices(spec))
        return true;
    if (column == NULL)
        return fail_usage(error, "--folds %d needs more than the %d row%s there are", folds,
                          (int)count, plural(count));
    return fail_usage(error, "--folds %d needs %zu %s, but column \"%s\" has only %d", folds,
                      spec_fold_slices(spec),
                      spec_folds_forward(spec) ? "different times" : "groups", column, (int)count);
}

bool spec_folds_forward(const json_t *spec) {
    const char *mode = json_get_text(spec, "fold-mode");
    return mode != NULL && strcmp(mode, "forward") == 0;
}

size_t spec_fold_slices(const json_t *spec) {
    return json_get_int(spec, "folds", 0) + spec_folds_forward(spec);
}
