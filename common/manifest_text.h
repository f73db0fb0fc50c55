/* The text of a manifest: on each line a file's name, and perhaps a tab and its size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MANIFEST_BYTES_MAX (256 << 20)

/* By its name ending in .manifest or, for a local file, by starting with nothing but URLs. */
bool is_manifest(const char *source);
/* The next line that says something, without the space around it, or NULL. Counts all lines. */
char *manifest_next_line(char **text, size_t *number);
/* The path of a `name` that is no URL, of which `*folder_size` bytes come from the manifest's own.
 * The caller frees it. */
char *manifest_locate(const char *manifest, const char *name, size_t *folder_size);
