/* Standard output, where a result that was not written must not pass for one that was. */
#pragma once

#include "common/error.h"

/* Call it first. A closed standard stream would lend its number to the next file or socket, so it
 * gets a stand-in on which writes fail. */
void output_open(void);
/* Fails if this or any earlier write has. */
bool output_flush(struct error *error);
/* Flushes, says why that failed if it did, and returns the status to exit with. */
int output_exit_status(const char *program);
