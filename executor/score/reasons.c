#include "executor/score/reasons.h"

#include "executor/score/cells.h"

#include <math.h>
#include <sys/param.h>

enum { CONTRIBUTIONS_MAX = 100000 };

bool reasons_open(struct reasons *reasons, const struct scorer *scorer, struct error *error) {
    const struct schema *schema = &scorer->schema;
    *reasons = (struct reasons){
        MIN((size_t)json_get_int(scorer->spec, "reasons", 0), schema->width), schema->width};
    reasons->chosen = xcalloc(reasons->count + 1, sizeof(struct column_copy));
    if (reasons->count == 0)
        return true;
    if (scorer->groups > 1 && !text_starts_with(scorer->objective, "multi:"))
        return fail_usage(
            error,
            "--reasons explains one score, and this model gives several; use --contributions");
    if (scorer->groups * schema->width > CONTRIBUTIONS_MAX)
        return fail_usage(error, "--reasons: a row would have more than %s contributions",
                          format_count(CONTRIBUTIONS_MAX).text);
    builder_start(&reasons->names, field_make("", "u"));
    for (size_t i = 0; i < schema->width; i++) {
        char *name = schema->features.count > 0 ? xstrdup(schema->features.items[i].name)
                                                : xasprintf("f%zu", i);
        builder_append(&reasons->names, i,
                       &(struct column){field_make("", "u"), NULL, name,
                                        (int32_t[]){0, (int32_t)strlen(name)}},
                       1);
        free(name);
    }
    return true;
}

/* Of equal ones, the earlier feature comes first. */
static void rank_features(const struct reasons *reasons, const float *contributions,
                          uint32_t *top) {
    for (size_t feature = 0, filled = 0; feature < reasons->width; feature++) {
        size_t place = filled;
        for (; place > 0 && fabsf(contributions[top[place - 1]]) < fabsf(contributions[feature]);
             place--)
            top[place] = top[place - 1];
        top[place] = (uint32_t)feature;
        filled += filled < reasons->count;
    }
}

void reasons_fill(struct reasons *reasons, struct scores contributions, const uint32_t *classes,
                  size_t rows, struct column *columns) {
    uint32_t *features = array_reserve(&reasons->features, rows * reasons->count);
    float *values = array_reserve(&reasons->contributions, rows * reasons->count);
    uint32_t *top = xcalloc(reasons->count + 1, sizeof(uint32_t));
    for (size_t row = 0; row < rows; row++) {
        const float *own = contributions.values + row * contributions.per_row +
                           classes[row] * (reasons->width + 1);
        rank_features(reasons, own, top);
        for (size_t place = 0; place < reasons->count; place++) {
            features[place * rows + row] = top[place];
            values[place * rows + row] = own[top[place]];
        }
    }
    free(top);
    for (size_t place = 0; place < reasons->count; place++) {
        struct field field = columns[2 * place].field;
        column_take(&reasons->names.column, (struct picks){features + place * rows, rows},
                    &reasons->chosen[place]);
        columns[2 * place] = reasons->chosen[place].column;
        columns[2 * place].field = field;
        columns[2 * place + 1].values = values + place * rows;
    }
}

void reasons_free(struct reasons *reasons) {
    for (size_t place = 0; place < reasons->count; place++)
        column_copy_free(&reasons->chosen[place]);
    free(reasons->chosen);
    column_copy_free(&reasons->names);
    array_free(&reasons->features);
    array_free(&reasons->contributions);
}
