#include "proto/resources.h"

#include "common/text.h"

#include <stdlib.h>
#include <string.h>

const struct resource *resources_find(const struct resources *resources, const char *name) {
    for (size_t i = 0; i < resources->count; i++)
        if (strcmp(resources->items[i].name, name) == 0)
            return &resources->items[i];
    return NULL;
}

static bool add(struct resources *out, const char *item) {
    struct resource resource;
    int end = 0;
    int64_t amount = 1;
    if (out->count == RESOURCES_MAX ||
        sscanf(item, " %31[A-Za-z0-9_./-] %n", resource.name, &end) != 1 ||
        resources_find(out, resource.name) != NULL ||
        (item[end] != '\0' && (item[end] != '=' || !text_to_integer(item + end + 1, &amount))) ||
        amount < 1 || amount > INT32_MAX)
        return false;
    resource.amount = (uint32_t)amount;
    out->items[out->count++] = resource;
    return true;
}

bool resources_parse(struct bytes text, struct resources *out, struct error *error) {
    out->count = 0;
    char *copy = bytes_to_text(text), *rest = copy;
    bool ok = text.size <= NAME_BYTES_MAX;
    for (char *item; ok && text.size > 0 && (item = strsep(&rest, ",")) != NULL;)
        ok = add(out, item);
    free(copy);
    return ok || fail_usage(error,
                            "resources \"%.*s\": write up to %d different short names with "
                            "whole amounts, such as licence=2,ssd=1",
                            BYTES_ARG(text), RESOURCES_MAX);
}
