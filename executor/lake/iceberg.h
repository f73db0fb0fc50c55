/* The parts of reading an Iceberg table. */
#pragma once

#include "executor/lake/snapshot.h"

/* iceberg_metadata.c */

bool iceberg_is_metadata_file(const char *path);
/* Whether it is iceberg+https://CATALOG/NAMESPACE.TABLE. */
bool iceberg_is_catalog(const char *source);
/* The table's current metadata. `listing` is as for iceberg_list. Sets `*folder` to the table's, or
 * to NULL for a catalog's table. The caller frees both. */
json_t *iceberg_read_metadata(const char *source, const struct store_listing *listing,
                              char **folder, struct error *error);

/* iceberg_schema.c */

/* The fields of columns.h. The "key" of each is its id. */
json_t *iceberg_read_schema(const json_t *metadata, int64_t schema_id, struct error *error);
/* A column that is in no struct, as the newest schema that has it describes it. NULL if there is
 * none. */
json_t *iceberg_find_field(const json_t *metadata, int64_t id);
/* The fields of a partition spec, or NULL if there is none of that id. */
const json_t *iceberg_find_spec(const json_t *metadata, int64_t id);

/* iceberg_values.c */

/* A data file's entry in a manifest, as avro.h gives it. */
struct iceberg_file {
    const json_t *record;
    const json_t *spec;
    const json_t *fields; /* of the table */
    json_t *made;         /* an array that keeps what bounds borrow from */
};

/* Its values of identity partitions, as columns.h has them. */
json_t *iceberg_constants(const struct iceberg_file *file);
/* For snapshot_prunes. */
void iceberg_find_bounds(void *file, const field_path *column, struct bounds *out);
/* A bound of one of the file's columns, in hexadecimal, or NULL. */
const char *iceberg_bound(const json_t *record, bool is_upper, int64_t id);
/* NULL unless the digits are those of UTF-8. */
json_t *text_from_hex(const char *digits);
