/* Telling URLs from paths, and showing them without their secrets. */
#pragma once

#include "common/buffer.h"

#include <stdbool.h>

/* Whether it starts with a scheme and "://". */
bool path_is_url(const char *path);
bool url_is_http(const char *path);
bool url_is_azure(const char *path);

/* Returned by value, so that `url_shown(path).text` can be an argument of printf. */
struct shown_url {
    char text[1024];
};
/* A URL without its password and query, where signatures and tokens are; a path as it is. The
 * middle of a very long one is left out. */
struct shown_url url_shown(const char *path);
/* Where the query starts, or the end if there is none. Outside HTTP and signed Azure URLs,
 * `?` is a wildcard. */
const char *url_query(const char *path);
/* The caller frees it. */
char *url_without_query(const char *path);
/* Percent-encodes all but unreserved characters and those in `kept`. */
void url_append_escaped(struct buffer *out, const char *text, const char *kept);
