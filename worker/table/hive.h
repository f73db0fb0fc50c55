/* Folders such as day=2026-01-01/ as columns. */
#pragma once

#include "worker/table/text/converter.h"

struct hive_column {
    char *name, *value;
    bool is_typed; /* the user typed this folder, so it is a column only if asked for by name */
    struct converter converter;
    struct column_copy repeated;
};

struct hive {
    ARRAY(struct hive_column) columns;
};

struct hive hive_parse(const struct store_entry *entry);
void hive_free(struct hive *hive);
/* Reads the value as a CSV cell would be read, into a column of one row: converter.result. */
bool hive_convert(struct hive_column *column, const struct read_options *options,
                  struct error *error);
/* That row, `rows` times. */
struct column hive_repeat(struct hive_column *column, size_t rows);
