/* The closing summary of a job, from its "done" event. Each part is shown if the event has it. */
#include "client/cli/cli.h"

#include "client/cli/leaderboard.h"
#include "client/cli/text_table.h"
#include "common/storage_usage.h"

#include <inttypes.h>

static const char *separator(const struct buffer *out, size_t start) {
    return out->size > start ? ", " : "";
}

void metrics_describe(struct buffer *out, const json_t *event) {
    size_t start = out->size;
    const char *name;
    const json_t *value;
    json_object_foreach (json_object_get(event, "metrics"), name, value) {
        const json_t *spread = json_object_get(json_object_get(event, "spread"), name);
        buffer_printf(out, "%s%s ", separator(out, start), name);
        if (json_is_number(value))
            buffer_printf(out, "%.6g", json_number_value(value));
        else
            buffer_printf(out, "undefined");
        if (json_is_number(spread))
            buffer_printf(out, " +- %.2g", json_number_value(spread));
    }
}

static void print_part(const char *title, struct buffer *text) {
    if (text->size > 0)
        print_inert(stdout, "  %-9s %s", title, buffer_text(text));
    text->size = 0;
}

static void print_headline(const json_t *done) {
    static const char *const counts[][2] = {
        {"rows", "row"}, {"features", "feature"}, {"rounds", "round"}, {"files", "file"}};
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int64_t count = json_get_int(done, counts[i][0], -1);
        if (count >= 0)
            buffer_printf(&text, "%s%s %s%s", text.size ? ", " : ": ", format_count(count).text,
                          counts[i][1], plural(count));
    }
    printf("Job %" PRId64 " is done in %s%s\n", json_get_int(done, "job", 0),
           format_duration(json_get_number(done, "seconds", 0)).text, buffer_text(&text));
    buffer_free(&text);
}

static void print_workers(const json_t *workers) {
    bool has_rows = json_object_get(json_array_get(workers, 0), "rows") != NULL;
    struct text_table table = {has_rows ? "lrrr" : "lrr"};
    text_table_add_headings(&table, has_rows ? "worker\tthreads\trows\tpeak memory"
                                             : "worker\tthreads\tpeak memory");
    size_t i;
    const json_t *worker;
    json_array_foreach (workers, i, worker) {
        text_table_add(&table, "%s", json_get_text(worker, "name"));
        text_table_add(&table, "%" PRId64, json_get_int(worker, "threads", 0));
        if (has_rows)
            text_table_add(&table, "%s", format_count(json_get_int(worker, "rows", 0)).text);
        text_table_add(&table, "%s",
                       format_bytes(json_get_int(worker, "peak_memory_bytes", 0)).text);
    }
    text_table_print(&table, stdout, "  ");
}

static void print_plan(const json_t *done) {
    const json_t *plan = json_object_get(done, "plan");
    int64_t workers = json_get_int(plan, "workers", 1), gpus = json_get_int(plan, "gpus", 0);
    printf("Nothing was found that would stop training. %s of %s worker%s would have:\n",
           json_get_bool(done, "is_projected") ? "Projected from the sample, each" : "Each",
           format_count(workers).text, plural(workers));
    printf("  rows      %s\n", format_count(json_get_int(plan, "rows", 0)).text);
    printf("  memory    %s%s\n", format_bytes(json_get_int(plan, "memory_bytes", 0)).text,
           json_get_bool(plan, "external_memory") ? ", with external memory, which is slower" : "");
    printf("  scratch   %s\n", format_bytes(json_get_int(plan, "scratch_bytes", 0)).text);
    if (gpus > 0)
        printf("  GPUs      %s on each of %" PRId64 "\n",
               format_bytes(json_get_int(plan, "gpu_bytes", 0)).text, gpus);
}

static void describe_training(const json_t *done, struct buffer *text) {
    static const char *const counts[][2] = {{"valid_rows", "rows to validate on"},
                                            {"dropped_rows", "bad rows dropped"},
                                            {"queries", "queries"},
                                            {"folds", "folds"}};
    if (json_get_text(done, "objective") != NULL)
        buffer_printf(text, "%s", json_get_text(done, "objective"));
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (json_get_int(done, counts[i][0], 0) > 0)
            buffer_printf(text, "%s%s %s", separator(text, 0),
                          format_count(json_get_int(done, counts[i][0], 0)).text, counts[i][1]);
    if (json_get_bool(done, "stopped_early"))
        buffer_printf(text, "%sstopped early", separator(text, 0));
    if (json_object_get(done, "best_round") != NULL)
        buffer_printf(text, "%sbest at round %" PRId64, separator(text, 0),
                      json_get_int(done, "best_round", 0));
}

static void describe_importance(const json_t *importance, struct buffer *text) {
    enum { FEATURES_SHOWN = 5 };
    for (size_t i = 0; i < json_array_size(importance) && i < FEATURES_SHOWN; i++) {
        const json_t *entry = json_array_get(importance, i);
        buffer_printf(text, "%s%s %.0f%%", separator(text, 0), json_get_text(entry, "feature"),
                      100 * json_get_number(entry, "gain", 0));
    }
}

/* With the flags by which this run found its cluster. */
static void describe_command(const struct cli *cli, const json_t *done, struct buffer *text) {
    static const char *const names[] = {"scheduler", "key", "local", "threads"};
    buffer_printf(text, "%s", json_get_text(done, "command"));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = json_object_get(cli->flags, names[i]);
        if (value != NULL)
            buffer_printf(text, " --%s ", names[i]);
        if (json_is_string(value))
            text_append_shell_word(text, json_string_value(value));
        else if (value != NULL)
            json_write(text, value);
    }
}

static void print_search(const struct cli *cli, const json_t *done) {
    enum { TRIALS_SHOWN = 10 };
    struct leaderboard board = {json_object_get(done, "trials")};
    struct buffer text = {0};
    leaderboard_print(&board, TRIALS_SHOWN, stdout);
    if (json_array_size(board.trials) > TRIALS_SHOWN)
        printf("  and %zu more; --results writes them all\n",
               json_array_size(board.trials) - TRIALS_SHOWN);
    describe_command(cli, done, &text);
    print_inert(stdout, "To train the best again:");
    print_inert(stdout, "  %s", buffer_text(&text));
    buffer_free(&text);
}

void summary_print(const struct cli *cli, const json_t *done, const char *model_path) {
    if (json_get_text(done, "unloaded") != NULL) {
        print_inert(stdout, "Dataset @%s is unloaded", json_get_text(done, "unloaded"));
        return;
    }
    print_headline(done);
    struct buffer text = {0};
    if (json_object_get(done, "models") == NULL)
        metrics_describe(&text, done);
    print_part("metrics", &text);
    describe_training(done, &text);
    print_part("details", &text);
    describe_importance(json_object_get(done, "importance"), &text);
    print_part("gain", &text);
    const char *phase;
    const json_t *seconds;
    json_object_foreach (json_object_get(done, "phases"), phase, seconds)
        buffer_printf(&text, "%s%s %s", separator(&text, 0), phase,
                      format_duration(json_number_value(seconds)).text);
    print_part("time", &text);
    if (json_object_get(done, "storage") != NULL)
        storage_usage_describe(&text, json_object_get(done, "storage"));
    print_part("storage", &text);
    buffer_printf(&text, "%s", model_path ? model_path : "");
    print_part("model", &text);
    if (json_get_text(done, "out") != NULL)
        buffer_printf(&text, "%s", json_get_text(done, "out"));
    print_part("output", &text);
    if (json_get_text(done, "dataset") != NULL)
        buffer_printf(&text, "@%s, %s", json_get_text(done, "dataset"),
                      format_bytes(json_get_int(done, "bytes", 0)).text);
    print_part("dataset", &text);
    buffer_free(&text);
    if (json_object_get(done, "problems") != NULL)
        inspection_print(done);
    else if (json_object_get(done, "models") != NULL)
        evaluation_print(done);
    else if (json_object_get(done, "plan") != NULL)
        print_plan(done);
    else if (json_object_get(done, "trials") != NULL)
        print_search(cli, done);
    else
        print_workers(json_object_get(done, "workers"));
}
