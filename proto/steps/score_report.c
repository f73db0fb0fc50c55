#include "proto/steps/score_report.h"

struct score_report score_report_empty(void) {
    return (struct score_report){.unseen = json_object(),
                                 .formats = json_object(),
                                 .warnings = json_object(),
                                 .withdrawn = json_object()};
}

void score_report_add(struct score_report *total, const struct score_report *more) {
    const char *name;
    const json_t *count;
    total->rows += more->rows;
    total->dropped_rows += more->dropped_rows;
    total->pieces += more->pieces;
    json_object_foreach (more->unseen, name, count)
        json_object_set_new(
            total->unseen, name,
            json_integer(json_get_int(total->unseen, name, 0) + json_integer_value(count)));
    json_object_update(total->warnings, more->warnings);
    json_object_update(total->withdrawn, more->withdrawn);
    /* Its objects become the total's, and are changed by later reports. */
    json_t *formats = json_deep_copy(more->formats);
    json_object_update_recursive(total->formats, formats);
    json_decref(formats);
}

void score_report_free(struct score_report *report) {
    json_decref(report->unseen);
    json_decref(report->formats);
    json_decref(report->warnings);
    json_decref(report->withdrawn);
}
