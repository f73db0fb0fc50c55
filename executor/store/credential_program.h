/* Running the program that a file of credentials names. */
#pragma once

#include "common/json.h"

/* Runs `command` in a shell, and gives the JSON that it prints. `variables` is NULL, or an object
 * of texts to add to its environment. What it writes to standard error may be secret, and is
 * dropped.
 */
json_t *credential_program_run(const char *command, const json_t *variables, uint64_t timeout_ms,
                               struct error *error);
