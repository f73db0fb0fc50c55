/* Finding a cell among the categories that a model knows. A file may type or spell it otherwise
 * than training did: the boolean true is the category "t", and a date is the category "2026-01-31".
 */
#pragma once

#include "executor/table/schema.h"

/* Set `feature`, which it borrows, in a zeroed one. */
struct category_finder {
    const struct feature *feature;
    /* Made when a cell is first not found as it stands. */
    bool is_ready;
    bool are_booleans; /* the categories are true and false in some spelling, and no more */
    bool are_numbers;  /* they were numbers in training, though too large ones are stored as text */
    struct dictionary meanings;
    ARRAY(uint32_t) codes; /* by meaning */
};

enum category_match {
    CATEGORY_FOUND,
    CATEGORY_MISSING,
    CATEGORY_UNSEEN,
    CATEGORY_AMBIGUOUS, /* several categories mean it, as "7" and "007" both mean the number 7 */
};

enum category_match category_find(struct category_finder *finder, struct value cell,
                                  uint32_t *code);
/* Sets the message for CATEGORY_AMBIGUOUS, and returns false. */
bool category_fail_ambiguous(const struct column *column, size_t row, struct error *error);
void category_finder_free(struct category_finder *finder);
