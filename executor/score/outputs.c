#include "executor/score/outputs.h"

#include "executor/score/cells.h"

#include <math.h>

static void add_column(struct outputs *outputs, char *name, const char *format) {
    array_push(&outputs->names, name);
    array_push(&outputs->columns, (struct column){field_make(name, format)});
}

/* A class, a target or a number. The caller frees it. */
static char *group_name(const struct scorer *scorer, size_t group) {
    const struct schema *schema = &scorer->schema;
    if (json_array_size(schema->classes) == scorer->groups)
        return class_name(json_array_get(schema->classes, group));
    if (json_array_size(schema->labels) == scorer->groups)
        return class_name(json_array_get(schema->labels, group));
    return xasprintf("%zu", group);
}

/* Whole numbers stay numbers. */
static void list_classes(struct outputs *outputs, const struct scorer *scorer) {
    bool are_whole = true;
    for (size_t i = 0; i < scorer->groups; i++) {
        char *name = group_name(scorer, i);
        are_whole &= !json_is_string(json_array_get(scorer->schema.classes, i)) &&
                     text_to_integer(name, &(int64_t){0});
        free(name);
    }
    builder_start(&outputs->classes, field_make("prediction", are_whole ? "l" : "u"));
    for (size_t i = 0; i < scorer->groups; i++) {
        char *name = group_name(scorer, i);
        struct column one = {field_make("", "u"), NULL, name,
                             (int32_t[]){0, (int32_t)strlen(name)}};
        builder_append(&outputs->classes, i, &one, 1);
        free(name);
    }
    add_column(outputs, xstrdup("prediction"), outputs->classes.column.field.format);
}

static void name_group(struct outputs *outputs, const struct scorer *scorer, size_t group) {
    const struct schema *schema = &scorer->schema;
    char *name = group_name(scorer, group);
    const char *joint = scorer->groups > 1 ? "_" : "", *part = scorer->groups > 1 ? name : "";
    if (outputs->type != SCORE_CONTRIBUTIONS)
        add_column(outputs,
                   xasprintf("%s%s%s", outputs->names_class ? "p" : "prediction", joint, part),
                   "f");
    for (size_t i = 0; outputs->type == SCORE_CONTRIBUTIONS && i <= schema->width; i++)
        add_column(outputs,
                   i == schema->width ? xasprintf("bias%s%s", joint, part)
                   : schema->features.count == 0
                       ? xasprintf("shap%s%s_f%zu", joint, part, i)
                       : xasprintf("shap%s%s_%s", joint, part, schema->features.items[i].name),
                   "f");
    free(name);
}

static bool add_reasons(struct outputs *outputs, const struct scorer *scorer, struct error *error) {
    if (!reasons_open(&outputs->reasons, scorer, error))
        return false;
    for (size_t i = 1; i <= outputs->reasons.count; i++) {
        add_column(outputs, xasprintf("reason_%zu", i), "u");
        add_column(outputs, xasprintf("shap_%zu", i), "f");
    }
    if (outputs->reasons.count > 0)
        outputs->per_row = scorer->groups * (scorer->schema.width + 1);
    return true;
}

bool outputs_open(struct outputs *outputs, struct scorer *scorer, struct error *error) {
    enum { COLUMNS_MAX = 100000 };
    const json_t *spec = scorer->spec;
    *outputs = (struct outputs){json_get_bool(spec, "margin")          ? SCORE_MARGIN
                                : json_get_bool(spec, "contributions") ? SCORE_CONTRIBUTIONS
                                : json_get_bool(spec, "leaf")          ? SCORE_LEAF
                                                                       : SCORE_VALUE};
    outputs->names_class =
        outputs->type == SCORE_VALUE && text_starts_with(scorer->objective, "multi:");
    /* That objective gives only the class, but its margins are those of multi:softprob. */
    outputs->needs_softmax =
        outputs->names_class && strcmp(scorer->objective, "multi:softmax") == 0;
    outputs->type = outputs->needs_softmax ? SCORE_MARGIN : outputs->type;
    struct scores probe;
    if (!scorer_probe(scorer, outputs->type, &probe, error))
        return false;
    outputs->per_row = probe.per_row;
    if (probe.per_row > COLUMNS_MAX)
        return fail_usage(error, "the output would have more than %s columns",
                          format_count(COLUMNS_MAX).text);
    if (outputs->names_class)
        list_classes(outputs, scorer);
    for (size_t i = 0; outputs->type == SCORE_LEAF && i < probe.per_row; i++)
        add_column(outputs, xasprintf("leaf_%zu", i), "i");
    for (size_t i = 0; outputs->type != SCORE_LEAF && i < scorer->groups; i++)
        name_group(outputs, scorer, i);
    if (outputs->columns.count != probe.per_row + outputs->names_class)
        return fail(error, "Copse cannot name the %zu outputs of this model", probe.per_row);
    if (!add_reasons(outputs, scorer, error))
        return false;
    array_each (name, &outputs->names)
        if (json_has_text(json_object_get(spec, "keep"), *name))
            return fail_usage(error, "--keep %s: the predictions have a column of that name",
                              *name);
    return true;
}

static void softmax(float *values, size_t stride, size_t count, float most) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i * stride] = expf(values[i * stride] - most);
    for (size_t i = 0; i < count; i++)
        values[i * stride] /= (float)total;
}

void outputs_fill(struct outputs *outputs, struct scores scores, size_t rows) {
    size_t count = scores.per_row;
    float *values = array_reserve(&outputs->values, rows * count);
    uint32_t *best = array_reserve(&outputs->best, rows);
    for (size_t row = 0; row < rows; row++) {
        const float *scored = scores.values + row * count;
        best[row] = 0;
        for (size_t i = 0; i < count; i++) {
            best[row] = scored[i] > scored[best[row]] ? i : best[row];
            if (outputs->type == SCORE_LEAF)
                memcpy(&values[i * rows + row], &(int32_t){(int32_t)scored[i]}, sizeof(int32_t));
            else
                values[i * rows + row] = scored[i];
        }
        if (outputs->needs_softmax)
            softmax(values + row, rows, count, scored[best[row]]);
    }
    for (size_t i = 0; i < count; i++)
        outputs->columns.items[outputs->names_class + i].values = values + i * rows;
    if (outputs->names_class) {
        column_take(&outputs->classes.column, (struct picks){best, rows}, &outputs->chosen);
        outputs->columns.items[0] = outputs->chosen.column;
    }
}

void outputs_fill_reasons(struct outputs *outputs, struct scores contributions, size_t rows) {
    struct column *columns =
        outputs->columns.items + outputs->columns.count - 2 * outputs->reasons.count;
    reasons_fill(&outputs->reasons, contributions, outputs->best.items, rows, columns);
}

void outputs_free(struct outputs *outputs) {
    reasons_free(&outputs->reasons);
    array_each (name, &outputs->names)
        free(*name);
    array_free(&outputs->names);
    array_free(&outputs->columns);
    array_free(&outputs->best);
    array_free(&outputs->values);
    column_copy_free(&outputs->classes);
    column_copy_free(&outputs->chosen);
}
