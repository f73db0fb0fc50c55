/* Which cells are missing in a column that is known to be text. CSV writes a missing value and the
 * categories NA or "" alike, so the known categories decide, and then the file's own quoting. */
#pragma once

#include "executor/table/text/converter.h"

/* Classes each cell as TOKEN_WORD or TOKEN_MISSING, and trims it unless it is verbatim or known.
 * The markers of --missing are left to whoever uses the text, since models may differ in them. */
void names_classify(const struct converter *converter, struct cell_batch *batch);
