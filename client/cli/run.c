/* `copse run`: a program on the workers, once or for each line of a file. */
#include "client/cli/cli.h"

#include "client/cli/progress.h"
#include "client/cli/run_output.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/id_map.h"
#include "proto/command.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    ITEMS_BYTES_MAX = 1 << 30,
    /* Submitted and not yet collected, which bounds the output waiting on the workers. */
    IN_FLIGHT_MAX = 8192,
    FAILURES_LISTED = 20,
    WAKE_MS = 250,
};

struct item {
    const char *text; /* NULL without --each */
    size_t line;
    int64_t tries;
};

struct batch {
    struct cli *cli;
    struct buffer file;
    ARRAY(struct item) items;
    char *folder;
    struct id_map in_flight; /* items by future */
    size_t submitted, ended, failed;
    struct buffer failures; /* inert lines */
    uint64_t began_ms, stuck_ms;
};

static bool read_items(struct batch *batch, const char *path, struct error *error) {
    if (!file_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, ITEMS_BYTES_MAX, &batch->file,
                   error))
        return fail_in(error, "--each");
    char *rest = buffer_text(&batch->file);
    if (strlen(rest) != batch->file.size)
        return fail(error,
                    "--each: %s has zero bytes in it: save it as UTF-8, with an item on each line",
                    path);
    rest += text_starts_with(rest, "\xef\xbb\xbf") ? 3 : 0;
    for (size_t line = 1; *rest != '\0'; line++) {
        char *text = rest;
        size_t size = strcspn(text, "\r\n");
        rest += size + (text_starts_with(text + size, "\r\n") ? 2 : text[size] != '\0');
        text[size] = '\0';
        if (text[strspn(text, " \t")] != '\0')
            array_push(&batch->items, (struct item){text, line});
    }
    return true;
}

static void append_word(struct buffer *out, const char *word) {
    buffer_append(out, word, strlen(word) + 1);
}

/* The item takes the place of each {}, or else comes last. It is never split or expanded. */
static void encode_command(const struct batch *batch, const struct item *item, struct buffer *out) {
    const json_t *flags = batch->cli->flags, *word;
    buffer_printf(out, "%" PRId64 "%c", json_get_int(flags, "timeout", 0), '\0');
    append_word(out, batch->folder);
    bool is_placed = item->text == NULL;
    size_t i;
    json_array_foreach (json_object_get(flags, "command"), i, word) {
        const char *rest = json_string_value(word);
        for (const char *mark; item->text != NULL && (mark = strstr(rest, "{}")) != NULL;
             rest = mark + 2) {
            buffer_printf(out, "%.*s%s", (int)(mark - rest), rest, item->text);
            is_placed = true;
        }
        append_word(out, rest);
    }
    if (!is_placed)
        append_word(out, item->text);
}

static bool submit(struct batch *batch, struct item *item, struct error *error) {
    struct cli *cli = batch->cli;
    struct buffer argument = {0};
    encode_command(batch, item, &argument);
    copse_task task = {.function = COMMAND_FUNCTION,
                       .argument = {argument.data, argument.size},
                       .threads = (uint32_t)json_get_int(cli->flags, "task-threads", 1),
                       .gpus = (uint32_t)json_get_int(cli->flags, "task-gpus", 0),
                       .memory_bytes = (uint64_t)json_get_int(cli->flags, "task-memory", 0),
                       .resources = json_get_text(cli->flags, "resources"),
                       .worker = json_get_text(cli->flags, "worker")};
    copse_future future;
    bool ok = cli_check(cli, copse_submit(cli->client, &task, &future, &cli->error), error) ||
              fail_in(error, "line %zu", item->line);
    if (ok)
        id_map_put(&batch->in_flight, future, item);
    item->tries++;
    buffer_free(&argument);
    return ok;
}

static bool record(struct batch *batch, const struct item *item, const struct run_output *output,
                   struct error *error) {
    struct cli *cli = batch->cli;
    batch->ended++;
    if (output->verdict.size > 0 && ++batch->failed <= FAILURES_LISTED) {
        char *line = item->text ? xasprintf("  line %zu (%.200s) %.*s", item->line, item->text,
                                            BYTES_ARG(output->verdict))
                                : xasprintf("  the command %.*s", BYTES_ARG(output->verdict));
        text_append_inert(&batch->failures, bytes_of_text(line));
        buffer_append(&batch->failures, "\n", 1);
        free(line);
    }
    progress_clear();
    const char *folder = json_get_text(cli->flags, "out");
    if (cli->json)
        run_output_print_json(output, item->line, item->text, folder == NULL);
    if (folder != NULL)
        return run_output_save(output, folder, item->line, error);
    return cli->json ? output_flush(error) : run_output_print(output, error);
}

static bool collect(struct batch *batch, copse_future future, struct error *error) {
    struct cli *cli = batch->cli;
    struct item *item = id_map_take(&batch->in_flight, future);
    struct run_output output = {0};
    copse_bytes result;
    copse_status status =
        copse_gather(cli->client, &future, 1, COPSE_FOREVER, &result, &cli->error);
    if (status == COPSE_OK)
        run_output_parse(&output, (struct bytes){result.data, result.size});
    else
        buffer_printf(&output.verdict, "did not finish: %s", cli->error.message);
    bool again = output.verdict.size > 0 && item->tries <= json_get_int(cli->flags, "retries", 0);
    bool ok = cli_check(cli, copse_release(cli->client, &future, 1, &cli->error), error) &&
              (again ? submit(batch, item, error) : record(batch, item, &output, error));
    run_output_free(&output);
    batch->stuck_ms = 0;
    return ok;
}

/* Says once why nothing starts, if no worker could run it, and gives up after --wait. */
static bool check_stuck(struct batch *batch, struct error *error) {
    const char *need = strstr(batch->cli->error.message, " needs ");
    if (need == NULL) {
        batch->stuck_ms = 0;
        return true;
    }
    if (!cli_names_scheduler(batch->cli))
        return fail_usage(error, "the command%s", need);
    if (batch->stuck_ms == 0) {
        progress_clear();
        print_inert(stderr, "Waiting: the command%s", need);
        batch->stuck_ms = clock_ms();
    }
    return clock_ms() - batch->stuck_ms < (uint64_t)json_get_int(batch->cli->flags, "wait", 0) ||
           fail_as(error, ERROR_UNAVAILABLE, "gave up waiting: the command%s", need);
}

static bool step(struct batch *batch, struct error *error) {
    struct cli *cli = batch->cli;
    while (batch->submitted < batch->items.count && batch->in_flight.count < IN_FLIGHT_MAX)
        if (!submit(batch, &batch->items.items[batch->submitted++], error))
            return false;
    double done = (double)batch->ended, spent = (double)(clock_ms() - batch->began_ms) / 1000;
    progress_show(&(struct progress_view){
        "run", "tasks", NULL, batch->ended, batch->items.count,
        done > 0 ? spent * ((double)batch->items.count - done) / done : -1});
    copse_future future;
    copse_status status = copse_next_finished(cli->client, WAKE_MS, &future, &cli->error);
    if (cli_interrupted())
        return fail_as(error, ERROR_CANCELLED, "cancelled, with %zu of %zu tasks ended",
                       batch->ended, batch->items.count);
    if (status == COPSE_TIMEOUT)
        return check_stuck(batch, error);
    return cli_check(cli, status, error) && collect(batch, future, error);
}

static bool summarize(struct batch *batch, struct error *error) {
    double seconds = (double)(clock_ms() - batch->began_ms) / 1000;
    if ((batch->cli->has_printed_end = batch->cli->json))
        cli_print_json(json_pack("{ss sI sI sf}", "event", "done", "tasks",
                                 (json_int_t)batch->ended, "failed", (json_int_t)batch->failed,
                                 "seconds", seconds));
    fprintf(stderr, "%zu task%s ran in %s%s\n%s", batch->ended, plural(batch->ended),
            format_duration(seconds).text, batch->failed ? ". These failed:" : "",
            buffer_text(&batch->failures));
    if (batch->failed > FAILURES_LISTED)
        fprintf(stderr, "  and %zu more\n", batch->failed - FAILURES_LISTED);
    return batch->failed == 0 || fail(error, "%zu of %zu task%s failed", batch->failed,
                                      batch->ended, plural(batch->ended));
}

static bool check_spares_items(const struct batch *batch, const char *each, const char *out,
                               struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < 2 * batch->items.count; i++) {
        char *path =
            xasprintf("%s/%zu.%s", out, batch->items.items[i / 2].line, i % 2 ? "err" : "out");
        if (paths_name_one_file(path, each))
            ok = fail_usage(error, "--out: %s would replace --each %s", path, each);
        free(path);
    }
    return ok;
}

static bool run_batch(struct cli *cli, struct error *error) {
    const char *each = json_get_text(cli->flags, "each"), *out = json_get_text(cli->flags, "out");
    struct batch batch = {cli, .folder = path_absolute(".")};
    if (each == NULL)
        array_push(&batch.items, (struct item){.line = 1});
    bool ok = (each == NULL || read_items(&batch, each, error)) &&
              (each == NULL || out == NULL || check_spares_items(&batch, each, out, error)) &&
              (out == NULL || folder_make_with_parents(out, error)) &&
              cli_connect_or_start(cli, error);
    cli_catch_signals();
    for (batch.began_ms = clock_ms(); ok && batch.ended < batch.items.count;)
        ok = step(&batch, error);
    progress_clear();
    ok = ok && summarize(&batch, error);
    id_map_free(&batch.in_flight);
    array_free(&batch.items);
    buffer_free(&batch.file);
    buffer_free(&batch.failures);
    free(batch.folder);
    return ok;
}

static const struct flag run_flags[] = {
    {"command", "-- COMMAND", "the program and its arguments; {} stands for the item", OPTION_TEXT,
     OPTION_REQUIRED | OPTION_REPEATS | OPTION_OPERAND},
    {"each", "FILE", "run it for each line of this file; - is standard input", OPTION_PATH},
    {"out", "DIR", "keep each task's output as DIR/LINE.out and .err, instead of printing it",
     OPTION_PATH},
    {"retries", "N", "try a task that fails again", OPTION_INTEGER, 0, "0", 0, 255},
    {"timeout", "TIME", "kill a task after this long", OPTION_DURATION, .min = 1},
    {"task-threads", "N", "threads to keep for each task", OPTION_INTEGER, 0, "1", 1, 4096},
    {"task-memory", "SIZE", "memory to keep for each task", OPTION_BYTES},
    {"task-gpus", "N", "GPUs to give each task", OPTION_INTEGER, .max = 64},
    {"resources", "A=N,B=N", "named resources that each task takes", OPTION_TEXT},
    {"worker", "NAME", "run on this worker only", OPTION_TEXT},
    {"wait", "TIME", "give up after this long if no worker can run it", OPTION_DURATION, 0, "30s"},
    {0},
};

const struct command run_command = {
    "run", "Run a program on the workers, once or for each line of a file",
    (const struct flag *const[]){run_flags, connection_flags, local_cluster_flags, NULL},
    run_batch};
