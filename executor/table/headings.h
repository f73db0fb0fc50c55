/* The columns that a file offers, and finding them by the names that users type. */
#pragma once

#include "common/array.h"
#include "common/json.h"

enum column_origin {
    ORIGIN_FILE,
    ORIGIN_INDEX,        /* row labels from pandas, Dask or R: no feature unless asked for */
    ORIGIN_SPARE,        /* a last field without a header, empty in the first rows */
    ORIGIN_FOLDER,       /* a Hive folder below the path that the user gave */
    ORIGIN_GIVEN_FOLDER, /* one within that path: no column unless asked for */
};

struct heading {
    const char *name;
    enum column_origin origin;
    bool is_untyped;     /* its cells are text whose type is Copse's guess */
    bool is_covered;     /* by a pattern of --features or --drop: see name_patterns.h */
    bool is_wanted;      /* it is decoded and converted */
    bool is_only_tested; /* by a filter, and then left out of the batch */
    bool is_kept;        /* it is also needed just as the file has it */
};

#define NO_HEADING SIZE_MAX

/* Positions by name. A zeroed one is empty. */
struct heading_index {
    json_t *exact, *folded;
};

/* Forgets what the index had. */
void heading_index_build(struct heading_index *index, const struct heading *headings, size_t count);
size_t heading_index_exact(const struct heading_index *index, const char *name);
/* The column of that name, or else the only one that differs in nothing but letter case. */
size_t heading_index_find(const struct heading_index *index, const char *name);
void heading_index_free(struct heading_index *index);

/* The number in an invented name such as "f12", or SIZE_MAX. */
size_t invented_name_number(const char *name);
