/* Progress on standard error: a bar on a terminal, and a line now and then elsewhere. */
#pragma once

#include "common/buffer.h"

struct progress_view {
    const char *phase, *unit, *detail;
    uint64_t done, total; /* a total of 0 is unknown */
    double seconds_left;  /* negative if unknown */
};

void progress_show(const struct progress_view *view);
/* Removes the bar. Call it before printing anything else. */
void progress_clear(void);
/* Has these lines drawn above the bar from now on, or none for NULL. Takes the text. Returns false
 * if there is no terminal to draw them on. */
bool progress_set_board(char *lines);
