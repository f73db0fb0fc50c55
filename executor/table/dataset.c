#include "executor/table/dataset.h"

#include "executor/table/spool.h"

bool dataset_init(struct dataset *dataset, const char *scratch, const json_t *spec,
                  struct bytes settled, struct error *error) {
    *dataset = (struct dataset){scratch, spec, json_from_bytes(settled, error), .portions = 1};
    schema_from_json(json_object_get(dataset->settled, "schema"), &dataset->schema);
    roles_init(&dataset->roles, spec, &dataset->schema);
    return dataset->settled != NULL;
}

bool dataset_add_share(struct dataset *dataset, uint64_t share, size_t set, uint64_t first_number,
                       struct error *error) {
    struct buffer index = {0};
    bool ok = spool_index_read(dataset->scratch, share, set, &index, error);
    for (size_t piece = 0; ok && piece < index.size / sizeof(uint64_t); piece++) {
        uint64_t rows = ((const uint64_t *)index.data)[piece];
        if (rows > 0)
            array_push(&dataset->spools,
                       (struct spool_entry){{share, piece, set}, rows, first_number});
        first_number += rows;
    }
    buffer_free(&index);
    return ok;
}

uint64_t dataset_spooled_rows(const struct dataset *dataset, size_t set) {
    uint64_t rows = 0;
    array_each (spool, &dataset->spools)
        rows += spool->name.set == set ? spool->rows : 0;
    return rows;
}

void dataset_free(struct dataset *dataset) {
    array_free(&dataset->spools);
    array_free(&dataset->windows);
    array_free(&dataset->moved);
    roles_free(&dataset->roles);
    schema_free(&dataset->schema);
    json_decref(dataset->settled);
}
