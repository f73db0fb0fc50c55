#include "proto/requirements.h"

#include "common/conditions.h"
#include "common/text.h"

#include <math.h>

enum { REQUIREMENTS_MAX = 32 };

static bool read_bound(char *text, struct requirement *out) {
    char *end = text;
    for (const char *at = text; *at != '\0'; at++)
        if (*at != ' ' || at == text || strchr("+-", at[-1]) == NULL)
            *end++ = *at;
    *end = '\0';
    out->is_relative = strncasecmp(text, "first", strlen("first")) == 0;
    const char *number = out->is_relative ? text + strlen("first") : text;
    number += strspn(number, " ");
    if (out->is_relative && (*number == '\0' || strchr("+-", *number) == NULL))
        return *number == '\0';
    return text_to_number(number + (*number == '+'), &out->bound) && isfinite(out->bound);
}

/* It is a filter's single comparison, of a metric in place of a column. */
static bool read_requirement(const char *text, struct requirement *out) {
    struct conditions conditions = {0};
    bool ok = conditions_parse("require", text, NULL, &conditions, &(struct error){0}) &&
              conditions.all.count == 1;
    struct condition *only = conditions.all.items;
    ok = ok && only->value != NULL && condition_is_ordering(only) && read_bound(only->value, out);
    out->metric = ok ? xstrdup(only->column) : NULL;
    out->passes = ok ? only->passes : 0;
    conditions_free(&conditions);
    return ok;
}

bool requirements_read(const json_t *spec, requirement_list *out, struct error *error) {
    const json_t *texts = json_object_get(spec, "require");
    if (json_array_size(texts) > REQUIREMENTS_MAX)
        return fail_usage(error, "give --require at most %d times", REQUIREMENTS_MAX);
    for (size_t i = 0; i < json_array_size(texts); i++) {
        struct requirement requirement = {json_string_value(json_array_get(texts, i))};
        if (!read_requirement(requirement.text, &requirement))
            return fail_usage(
                error,
                "--require \"%.200s\": write a metric, one of < <= > >=, and a number or "
                "\"first\" with any margin, as in \"aucpr >= first + 0.005\"",
                requirement.text);
        array_push(out, requirement);
        if (requirement.is_relative && json_array_size(json_object_get(spec, "model")) < 2)
            return fail_usage(
                error, "--require \"%.200s\" needs two models: the first, and the one to judge",
                requirement.text);
    }
    return true;
}

void requirements_free(requirement_list *requirements) {
    array_each (requirement, requirements)
        free(requirement->metric);
    array_free(requirements);
}
