/* What a word of --features or --drop stands for if no column has that very name. */
#pragma once

#include "executor/table/dictionary.h"

/* Whether `word` is a pattern that matches `name`, or the list or struct that `name` is part of. */
bool name_is_covered(const char *word, const char *name);
/* Whether it covers any of them. */
bool names_are_covered(const char *word, const struct dictionary *names);
