#include "proto/metric_names.h"

#include "common/alloc.h"
#include "common/text.h"

#include <string.h>

const char *metric_deciding(const json_t *results) {
    const char *key, *last = NULL;
    const json_t *value;
    json_object_foreach ((json_t *)results, key, value)
        last = key;
    return last;
}

bool metric_is_maximised(const char *key, const json_t *stated) {
    static const char *const starts[] = {"auc", "map", "ndcg", "pre", "ams", "interval-regression"};
    if (json_object_get(stated, key) != NULL)
        return json_get_bool(stated, key);
    const char *dash = strchr(key, '-'), *name = dash ? dash + 1 : key;
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(name, starts[i]))
            return !text_starts_with(name, "mape");
    return false;
}
