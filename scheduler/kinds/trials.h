/* The trials of a search: which runs next, and which is best.
 *
 * All of it is one JSON object, which the journal keeps as it is:
 *   trials        each with "trial", "params", "state", "rounds", "rung", "score" and so on
 *   rung, rungs   of successive halving; without it there is one
 *   metric, is_maximised */
#pragma once

#include "common/json.h"

/* NULL if the spec's --search is malformed. */
json_t *trials_new(const json_t *spec, struct error *error);
/* Whether the search is over that parameter. */
bool trials_vary(const json_t *search, const char *parameter);
/* Those that have yet to end this rung. */
bool trial_is_due(const json_t *search, const json_t *trial);
size_t trials_count_due(const json_t *search);
/* An array, best first, of those that would go on to the next rung if the rest did worse. */
json_t *trials_leading(const json_t *search);
/* Ends a rung: marks all but the best third of its paused trials as dropped, and appends those to
 * `dropped`. False if the search has ended instead. */
bool trials_climb(json_t *search, json_t *dropped);
/* How many of `rounds` a trial has had at the end of a rung. */
int64_t trials_rounds_at(const json_t *search, int64_t rung, int64_t rounds);
/* About how many rounds of all trials lie behind, and how many there are in all. */
void trials_count_rounds(const json_t *search, int64_t rounds, uint64_t *done, uint64_t *total);
/* About how many rounds lie ahead of the busiest of so many groups. */
double trials_count_rounds_in_a_row(const json_t *search, int64_t rounds, size_t groups);
/* An array, best first: those that are done, then the others by how far they came. */
json_t *trials_ranked(const json_t *search);
/* As in events. */
json_t *trial_shown(const json_t *search, const json_t *trial);

/* From 1, or 0 for NULL. */
int trial_number(const json_t *trial);
bool trial_is(const json_t *trial, const char *state);
void trial_set_state(json_t *trial, const char *state);
/* In the present rung. */
void trial_set_running(const json_t *search, json_t *trial);
