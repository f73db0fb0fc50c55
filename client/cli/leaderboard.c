#include "client/cli/leaderboard.h"

#include "client/cli/text_table.h"
#include "common/files.h"
#include "common/text.h"
#include "proto/search.h"

#include <inttypes.h>
#include <math.h>

void leaderboard_take(struct leaderboard *board, const json_t *event) {
    if (json_is_array(json_object_get(event, "trials"))) {
        json_decref(board->trials);
        board->trials = json_incref(json_object_get(event, "trials"));
    }
    if (!json_text_is(event, "event", "trial"))
        return;
    json_t *trials = board->trials = board->trials ? board->trials : json_array();
    json_t *trial = json_copy((json_t *)event);
    json_object_del(trial, "event");
    json_object_del(trial, "job");
    json_object_del(trial, "seconds");
    for (size_t i = json_array_size(trials); i-- > 0;)
        if (json_get_int(json_array_get(trials, i), "trial", 0) == json_get_int(trial, "trial", 0))
            json_array_remove(trials, i);
    size_t place = 0;
    while (place < json_array_size(trials) &&
           trial_badness(json_array_get(trials, place)) <= trial_badness(trial))
        place++;
    json_array_insert_new(trials, place, trial);
}

/* Text as it is, a number in the fewest digits that give it back, and nothing for NULL. */
static void append_value(struct buffer *out, const json_t *value) {
    if (json_is_string(value))
        buffer_printf(out, "%s", json_string_value(value));
    else if (value != NULL)
        json_write(out, value);
}

static void append_params(struct buffer *out, const json_t *trial) {
    const char *key, *gap = "";
    const json_t *value;
    json_object_foreach (json_object_get(trial, "params"), key, value) {
        buffer_printf(out, "%s%s=", gap, key);
        append_value(out, value);
        gap = " ";
    }
}

static void append_score(struct buffer *out, const json_t *trial) {
    if (json_object_get(trial, "score") != NULL)
        buffer_printf(out, "%.6g", json_get_number(trial, "score", 0));
    if (json_object_get(trial, "spread") != NULL)
        buffer_printf(out, " +- %.2g", json_get_number(trial, "spread", 0));
}

void trial_describe(struct buffer *out, const json_t *trial) {
    int64_t rounds = json_get_int(trial, "rounds", 0);
    buffer_printf(out, "trial %" PRId64 " (", json_get_int(trial, "trial", 0));
    append_params(out, trial);
    buffer_printf(out, ") %s", json_get_text(trial, "state"));
    if (json_text_is(trial, "state", "failed")) {
        buffer_printf(out, ": %s", json_get_text(trial, "message"));
    } else if (json_object_get(trial, "score") != NULL) {
        buffer_printf(out, " at %" PRId64 " round%s: %s ", rounds, plural(rounds),
                      json_get_text(trial, "metric"));
        append_score(out, trial);
    }
}

void leaderboard_print(const struct leaderboard *board, size_t count, FILE *stream) {
    const char *metric = json_get_text(json_array_get(board->trials, 0), "metric");
    struct text_table table = {"rlrll"};
    struct buffer text = {0};
    text_table_add_headings(&table, "trial\tstate\trounds");
    text_table_add(&table, "%s", metric ? metric : "score");
    text_table_add(&table, "parameters");
    for (size_t i = 0; i < count && i < json_array_size(board->trials); i++) {
        const json_t *trial = json_array_get(board->trials, i);
        text_table_add(&table, "%" PRId64, json_get_int(trial, "trial", 0));
        text_table_add(&table, "%s", json_get_text(trial, "state"));
        text_table_add(&table, "%s", format_count(json_get_int(trial, "rounds", 0)).text);
        text.size = 0;
        append_score(&text, trial);
        text_table_add(&table, "%s", buffer_text(&text));
        text.size = 0;
        append_params(&text, trial);
        text_table_add(&table, "%s", buffer_text(&text));
    }
    text_table_print(&table, stream, "  ");
    buffer_free(&text);
}

bool leaderboard_check_path(const char *path, struct error *error) {
    if (!text_ends_with(path, ".csv") && !text_ends_with(path, ".json"))
        return fail_usage(error, "--results %s: the name must end in .csv or .json", path);
    return file_check_replaceable(path, error) || fail_in(error, "--results");
}

/* A spreadsheet would run text that starts like a formula, so that gets an apostrophe. */
static void append_text_cell(struct buffer *out, const char *text) {
    bool is_formula = *text != '\0' && strchr("=+-@\t\r", *text) != NULL;
    const char *quote = text[strcspn(text, ",\"\r\n")] != '\0' ? "\"" : "";
    buffer_printf(out, "%s%s", quote, is_formula ? "'" : "");
    for (; *text != '\0'; text++)
        buffer_printf(out, "%s%c", *text == '"' ? "\"" : "", *text);
    buffer_printf(out, "%s", quote);
}

static void append_cell(struct buffer *out, const json_t *value, char end) {
    if (json_is_string(value))
        append_text_cell(out, json_string_value(value));
    else
        append_value(out, value);
    buffer_append(out, &end, 1);
}

static void write_csv(const json_t *trials, struct buffer *out) {
    static const char *const members[] = {"trial", "state", "rounds", "metric", "score", "spread"};
    json_t *params = json_object_get(json_array_get(trials, 0), "params");
    const json_t *trial, *unused;
    const char *key;
    size_t row;
    for (size_t i = 0; i < COUNT_OF(members); i++)
        buffer_printf(out, "%s,", members[i]);
    json_object_foreach (params, key, unused) {
        append_text_cell(out, key);
        buffer_printf(out, ",");
    }
    buffer_printf(out, "message\n");
    json_array_foreach (trials, row, trial) {
        for (size_t i = 0; i < COUNT_OF(members); i++)
            append_cell(out, json_object_get(trial, members[i]), ',');
        json_object_foreach (params, key, unused)
            append_cell(out, json_object_get(json_object_get(trial, "params"), key), ',');
        append_cell(out, json_object_get(trial, "message"), '\n');
    }
}

bool leaderboard_save(const struct leaderboard *board, const char *path, struct error *error) {
    struct buffer text = {0};
    if (text_ends_with(path, ".csv")) {
        write_csv(board->trials, &text);
    } else {
        json_write(&text, board->trials);
        buffer_printf(&text, "\n");
    }
    bool ok = file_replace(path, buffer_bytes(&text), error) || fail_in(error, "--results");
    buffer_free(&text);
    return ok;
}
