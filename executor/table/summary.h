/* What loading learnt about one set. Each share makes one, and they are merged at the barrier. */
#pragma once

#include "executor/table/dictionary.h"
#include "executor/table/value.h"
#include "executor/table/value_set.h"

/* More distinct numbers than this are not classes. */
#define LABEL_VALUES_MAX 10000

/* Strings are NULL where they do not apply, and files are named as they may be shown. */
struct column_summary {
    char *name;
    uint64_t present;
    /* Where a present value of each kind was first seen, and that value. */
    char *kind_files[KIND_COUNT], *kind_examples[KIND_COUNT];
    char *absent_from; /* a file that has rows, and not this column */
    char *problem;     /* why it cannot be a feature */
    /* Of text and --categorical columns; the spool holds codes into it. */
    struct dictionary names;
    ARRAY(uint64_t) counts;      /* by name, if they are needed; otherwise none */
    enum column_storage integer; /* that holds all its whole numbers, or 0 */
    bool loses_digits;
    struct value_set values; /* of a label that is numbers */
    float min, max;
    double sum; /* of such a label */
};

/* A zeroed one is empty. */
struct summary {
    uint64_t rows, dropped_rows;
    char *dense_file, *sparse_file;       /* the first of each sort */
    ARRAY(struct column_summary) columns; /* a column's index is its slot in the spool */
    struct dictionary slots;              /* their names */
    struct dictionary all_names;          /* also of columns that were not read */
    ARRAY(uint64_t) sparse_present;       /* by feature number */
};

/* NULL if absent. */
const struct column_summary *summary_find(const struct summary *summary, const char *name);
/* Adds the column if it is new, as one that the rows so far lacked. */
struct column_summary *summary_column(struct summary *summary, const char *name);
void summary_count_name(struct column_summary *column, uint32_t code, uint64_t count);
void summary_note_integer(struct column_summary *column, enum column_storage storage);
void summary_count_sparse(struct summary *summary, size_t feature, uint64_t count);

json_t *summary_to_json(const struct summary *summary);
/* Adds the summary of later rows. */
void summary_merge(struct summary *summary, const json_t *later);
void summary_free(struct summary *summary);

/* Sets `*place` to a copy of `text` unless it is set already or `text` is NULL. */
void keep_first(char **place, const char *text);
/* The end of a message that suggests a column of a similar name, or "". The caller frees it. */
char *summary_suggest_column(const struct summary *summary, const char *wanted);
