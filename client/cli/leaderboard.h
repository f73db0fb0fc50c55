/* The trials of a search, as its events tell of them. */
#pragma once

#include "common/json.h"

#include <stdio.h>

/* A zeroed one is empty. */
struct leaderboard {
    json_t *trials; /* the latest event of each, best first */
};

/* Takes a "trial" event, or the "done" event, which has them all. Ignores others. */
void leaderboard_take(struct leaderboard *board, const json_t *event);
/* A table of the first `count`. */
void leaderboard_print(const struct leaderboard *board, size_t count, FILE *stream);
/* Appends a trial's state, score and parameters. */
void trial_describe(struct buffer *out, const json_t *trial);

/* Refuses a name that ends in neither .csv nor .json, or a file that cannot be written. */
bool leaderboard_check_path(const char *path, struct error *error);
bool leaderboard_save(const struct leaderboard *board, const char *path, struct error *error);
