/* Folders such as day=2026-01-01/ as columns. */
#pragma once

#include "executor/table/text/converter.h"

struct hive_column {
    char *name, *value;
    bool is_null;                       /* the folder has Hive's name for a missing value */
    bool is_given;                      /* it is part of the path that the user typed */
    struct converter converter, copier; /* each has a name only if it is used */
    struct column_copy repeated, repeated_copy;
};

struct hive {
    ARRAY(struct hive_column) columns;
};

struct hive hive_parse(const struct store_entry *entry);
void hive_free(struct hive *hive);
/* The innermost folder that a heading of that name came from. */
struct hive_column *hive_find(const struct hive *hive, const char *name);
/* Reads the value as a CSV cell would be read: with `converter` if the heading is wanted, and
 * verbatim with `copier` if it is kept. */
bool hive_convert(struct hive_column *column, const struct heading *heading,
                  const struct read_options *options, struct error *error);
/* The one row of such a converter, `rows` times. */
struct column hive_repeat(const struct converter *converter, size_t rows, struct column_copy *room);
