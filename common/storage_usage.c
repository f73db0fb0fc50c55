#include "common/storage_usage.h"

#include "common/alloc.h"
#include "common/text.h"

static void add_numbers(json_t *total, const json_t *part) {
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)part, name, value) {
        if (json_is_integer(value)) {
            uint64_t sum = (uint64_t)json_get_int(total, name, 0) + json_integer_value(value);
            json_object_set_new(total, name, json_integer((json_int_t)sum));
        } else if (json_is_real(value)) {
            double sum = json_get_number(total, name, 0) + json_real_value(value);
            json_object_set_new(total, name, json_finite(sum));
        }
    }
}

void storage_usage_add(json_t **total, const json_t *usage) {
    if (!json_is_object(usage))
        return;
    if (*total == NULL)
        *total = json_pack("{s:{}}", "requests");
    add_numbers(json_object_get(*total, "requests"), json_object_get(usage, "requests"));
    add_numbers(*total, usage);
    double seconds = json_get_number(*total, "seconds", 0);
    double bytes =
        json_get_number(*total, "bytes_read", 0) + json_get_number(*total, "bytes_written", 0);
    json_object_set_new(*total, "bytes_per_second", json_finite(seconds > 0 ? bytes / seconds : 0));
}

void storage_usage_describe(struct buffer *out, const json_t *usage) {
    static const char *const classes[][2] = {
        {"list", "listing"}, {"read", "read"}, {"write", "write"}, {"delete", "deletion"}};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        uint64_t count = json_get_int(json_object_get(usage, "requests"), classes[i][0], 0);
        if (count > 0)
            buffer_printf(out, "%s %s%s, ", format_count(count).text, classes[i][1], plural(count));
    }
    uint64_t retries = json_get_int(usage, "retries", 0);
    buffer_printf(out, "%s %s; %s down and %s up at %s/s per worker", format_count(retries).text,
                  retries == 1 ? "retry" : "retries",
                  format_bytes(json_get_int(usage, "bytes_read", 0)).text,
                  format_bytes(json_get_int(usage, "bytes_written", 0)).text,
                  format_bytes((uint64_t)json_get_number(usage, "bytes_per_second", 0)).text);
    double cost = json_get_number(usage, "cost_usd", 0);
    if (cost > 0)
        buffer_printf(out, "; about $%.*f in requests at list prices", cost < 0.01 ? 6 : 2, cost);
}
