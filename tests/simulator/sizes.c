/* How large the results of the real steps are, as measured on the files of `copse generate
 * --features 1499`. Only paths are taken to be longer, and no value to be missing. */
#include "tests/simulator/steps.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    PLAN_BYTES_PER_FILE = 200,
    SUMMARY_BYTES_PER_COLUMN = 274,
    SCHEMA_BYTES_PER_COLUMN = 39,
    SAMPLE_BYTES_PER_COLUMN = 28,
    SAMPLED_ROWS = 96 * 256, /* of all workers together */
    CUTS_BYTES_PER_COLUMN = 1030,
    MODEL_BYTES_PER_COLUMN = 30,
    MODEL_BYTES_PER_ROUND = 5000,
};

uint64_t plan_size(uint64_t files) {
    return PLAN_BYTES_PER_FILE * files;
}

uint64_t summary_size(const struct source *source) {
    return SUMMARY_BYTES_PER_COLUMN * source->columns;
}

uint64_t schema_size(const struct source *source) {
    return SCHEMA_BYTES_PER_COLUMN * source->columns;
}

uint64_t sample_size(const struct source *source, uint64_t rows) {
    uint64_t sampled = MIN(source->rows[0], SAMPLED_ROWS) * rows / source->rows[0];
    return source->columns * (SAMPLE_BYTES_PER_COLUMN + sizeof(float) * sampled);
}

uint64_t cuts_size(const struct source *source) {
    return CUTS_BYTES_PER_COLUMN * source->columns;
}

uint64_t model_size(const struct source *source, int64_t rounds) {
    return MODEL_BYTES_PER_COLUMN * source->columns + MODEL_BYTES_PER_ROUND * (uint64_t)rounds;
}

json_t *object_of_columns(const struct source *source, json_t *value) {
    json_t *object = json_object();
    for (unsigned column = 0; column < source->columns; column++) {
        char name[32];
        snprintf(name, sizeof(name), "feature_%04u", column);
        json_object_set(object, name, value);
    }
    json_decref(value);
    return object;
}
