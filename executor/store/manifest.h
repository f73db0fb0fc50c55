/* A file that names the files of a source, one a line, so that nothing need be listed. */
#pragma once

#include "executor/store/store.h"

/* Appends the entries in the manifest's order. */
bool manifest_list(const char *source, struct store_listing *out, struct error *error);
