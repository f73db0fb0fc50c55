#include "scheduler/retention.h"

#include "common/text.h"

const struct flag retention_flags[] = {
    {"keep", "AGE,SIZE",
     "keep finished jobs and their models so long, and up to so much in all (default: 90d,10G)",
     OPTION_TEXT, OPTION_REPEATS | OPTION_COMMAS},
    {0},
};

static bool take_limit(const char *text, struct retention *retention, struct error *error) {
    uint64_t age_ms, bytes;
    bool is_age = text_to_duration_ms(text, &age_ms), is_size = text_to_bytes(text, &bytes);
    if (is_age && is_size)
        return fail_usage(error,
                          "--keep %s could be an age or a size: write it as in 30d, 45min, "
                          "500MB or 10G",
                          text);
    if (!is_age && !is_size)
        return fail_usage(
            error, "--keep %s is neither an age, such as 30d, nor a size, such as 10G", text);
    *(is_age ? &retention->age_ms : &retention->bytes) = is_age ? age_ms : bytes;
    return true;
}

bool retention_read(const json_t *flags, struct retention *out, struct error *error) {
    const json_t *limits = json_object_get(flags, "keep");
    *out = (struct retention){(uint64_t)90 * 24 * 3600 * 1000, (uint64_t)10 << 30};
    for (size_t i = 0; i < json_array_size(limits); i++)
        if (!take_limit(json_string_value(json_array_get(limits, i)), out, error))
            return false;
    return true;
}
