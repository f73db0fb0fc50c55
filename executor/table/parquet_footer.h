/* The footer of a Parquet file, parsed once for all the threads that read the file. With many row
 * groups it takes far more memory than any batch. */
#pragma once

#include "executor/store/store.h"
#include "executor/table/arrow_parquet.h"

struct parquet_footer {
    struct arrow_footer *parsed;
    uint64_t memory_bytes;
};

/* For a reader that wants no rows, so that a small file is not downloaded whole. */
void parquet_footer_announce(const struct store_entry *entry);
/* May wait until other threads have closed their files, so this one must have none open. */
bool parquet_footer_open(const struct store_entry *entry, struct store_file *file,
                         const struct parquet_footer **out, struct error *error);
/* Accepts NULL. */
void parquet_footer_close(const struct parquet_footer *footer);
