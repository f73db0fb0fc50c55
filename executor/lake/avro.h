/* Avro's container files, as far as Iceberg's manifests need them. */
#pragma once

#include "common/json.h"

struct avro_reading {
    /* The field ids of members that are passed over, and then 0. */
    const int *skipped;
    /* Gets each record as an object, whose members go by their field ids where they have them.
     * Bytes become text in hexadecimal, and numbers that are not finite become null. */
    bool (*visit)(void *context, const json_t *record, struct error *error);
    void *context;
    json_t *metadata; /* if not NULL, an object that gets the file's, before any record */
};

bool avro_read(struct bytes file, const struct avro_reading *reading, struct error *error);
