/* A file that names the files of a source, one a line, so that nothing need be listed. */
#pragma once

#include "worker/store/store.h"

/* By its name ending in .manifest or, for a local file, by starting with nothing but URLs. */
bool is_manifest(const char *source);
/* Appends the entries in the manifest's order. */
bool manifest_list(const char *source, struct store_listing *out, struct error *error);
