#include "executor/table/time_split.h"

#include "common/conditions.h"
#include "executor/table/fold_key.h"

#include <strings.h>

enum { WARNINGS_MAX = 5 };

/* With no `name`, whether they cut at any column. */
static bool cut_at(const struct conditions *conditions, const char *name) {
    array_each (condition, &conditions->all)
        if (condition_is_ordering(condition) &&
            (name == NULL || strcasecmp(condition->column, name) == 0))
            return true;
    return false;
}

void time_split_warn(const struct settling *settling, const json_t *spec,
                     const struct schema *schema) {
    struct conditions held_out = {0};
    conditions_parse("valid-where", json_get_text(spec, "valid-where"), NULL, &held_out,
                     &(struct error){0});
    const char *fold_by = spec_folds_forward(spec) ? settling->roles->fold_by : NULL;
    size_t left = spec_folds_forward(spec) || cut_at(&held_out, NULL) ? WARNINGS_MAX : 0;
    array_each (feature, &schema->features) {
        bool splits = cut_at(&held_out, feature->name) ||
                      (fold_by != NULL && strcmp(fold_by, feature->name) == 0);
        if (left == 0 || !(splits || feature->kind == KIND_TIME))
            continue;
        settling_note(
            settling, "warn",
            "column \"%s\" is %s and also a feature, so the held-out rows may lie beyond all "
            "that the model has seen of it; see --drop",
            feature->name, splits ? "what splits the rows" : "a raw time, under a split by time,");
        left--;
    }
    conditions_free(&held_out);
}
