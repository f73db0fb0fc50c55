#include "client/cli/run_output.h"

#include "client/cli/cli.h"
#include "common/files.h"
#include "proto/command.h"

#include <endian.h>
#include <unistd.h>

void run_output_parse(struct run_output *output, struct bytes result) {
    struct buffer *streams[] = {[COMMAND_VERDICT] = &output->verdict,
                                [COMMAND_STDOUT] = &output->out,
                                [COMMAND_STDERR] = &output->err};
    for (size_t at = 0; at < result.size;) {
        uint32_t size = 0;
        uint8_t stream = result.data[at];
        if (result.size - at >= COMMAND_HEADER_BYTES)
            memcpy(&size, result.data + at + 1, sizeof(size));
        at += COMMAND_HEADER_BYTES + le32toh(size);
        if (at > result.size || stream >= COUNT_OF(streams))
            buffer_printf(&output->verdict, "gave a result that cannot be read");
        else
            buffer_append(streams[stream], result.data + at - le32toh(size), le32toh(size));
    }
}

void run_output_free(struct run_output *output) {
    buffer_free(&output->verdict);
    buffer_free(&output->out);
    buffer_free(&output->err);
}

static bool print_stream(FILE *stream, struct bytes bytes, struct error *error) {
    struct buffer shown = {0};
    if (isatty(fileno(stream))) {
        for (size_t at = 0, start = 0; at <= bytes.size && bytes.size > 0; at++) {
            if (at < bytes.size && bytes.data[at] != '\n' && bytes.data[at] != '\t')
                continue;
            text_append_inert(&shown, (struct bytes){bytes.data + start, at - start});
            buffer_append(&shown, bytes.data + at, at < bytes.size);
            start = at + 1;
        }
        bytes = buffer_bytes(&shown);
    }
    bool ok =
        fd_write_all(fileno(stream), bytes.data, bytes.size) ||
        fail_errno(error, "cannot write to standard %s", stream == stdout ? "output" : "error");
    buffer_free(&shown);
    return ok;
}

bool run_output_print(const struct run_output *output, struct error *error) {
    return print_stream(stdout, buffer_bytes(&output->out), error) &&
           print_stream(stderr, buffer_bytes(&output->err), error);
}

void run_output_print_json(const struct run_output *output, size_t line, const char *item,
                           bool with_text) {
    cli_print_json(json_pack(
        "{ss sI so* sb so* so* so*}", "event", "task", "line", (json_int_t)line, "item",
        item ? json_readable(bytes_of_text(item)) : NULL, "ok", output->verdict.size == 0,
        "message", output->verdict.size ? json_readable(buffer_bytes(&output->verdict)) : NULL,
        "stdout", with_text ? json_readable(buffer_bytes(&output->out)) : NULL, "stderr",
        with_text ? json_readable(buffer_bytes(&output->err)) : NULL));
}

static bool save(const char *folder, size_t line, const char *suffix, const struct buffer *contents,
                 struct error *error) {
    char *path = xasprintf("%s/%zu.%s", folder, line, suffix);
    bool ok = file_replace(path, buffer_bytes(contents), error);
    free(path);
    return ok;
}

bool run_output_save(const struct run_output *output, const char *folder, size_t line,
                     struct error *error) {
    return save(folder, line, "out", &output->out, error) &&
           save(folder, line, "err", &output->err, error);
}
