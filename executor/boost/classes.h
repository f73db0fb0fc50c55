/* Turning a label column into classes. */
#pragma once

#include "executor/table/settle.h"

/* The first label column. */
struct label {
    const char *name;
    enum column_kind kind;
    bool named;     /* text, or --categorical */
    bool whole;     /* few numbers, and all are whole */
    json_t *values; /* the training set's different ones, sorted; empty if there are many */
};

/* The caller frees `values`. */
bool label_read(const struct settling *settling, struct label *label, struct error *error);

struct class_rules {
    bool binary;
    bool guessed;   /* the user named no objective */
    bool continued; /* the classes are an earlier model's */
    const char *positive;
};

/* Sets the schema's classes and "num_class", and checks every set's labels against them. */
bool classes_settle(const struct settling *settling, const struct label *label,
                    const struct class_rules *rules, json_t *params, struct schema *schema,
                    struct error *error);
/* The first few, quoted, for a message. The caller frees it. */
char *classes_list(const json_t *classes);
