/* What one task of `copse run` printed, and how it ended. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct run_output {
    struct buffer verdict; /* empty if the program succeeded */
    struct buffer out, err;
};

/* Takes a result in the form of proto/command.h. */
void run_output_parse(struct run_output *output, struct bytes result);
void run_output_free(struct run_output *output);

/* To a terminal, escape sequences are shown rather than obeyed; elsewhere bytes are exact. */
bool run_output_print(const struct run_output *output, struct error *error);
void run_output_print_json(const struct run_output *output, size_t line, const char *item,
                           bool with_text);
bool run_output_save(const struct run_output *output, const char *folder, size_t line,
                     struct error *error);
