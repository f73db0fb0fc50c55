/* What is under /api/v1/, for the page over HTTP and for `copse` over the cluster's own protocol.
 */
#pragma once

#include "scheduler/daemon/scheduler.h"

#define TYPE_JSON "application/json"
#define TYPE_HTML "text/html; charset=utf-8"

/* `target` is a path with its query, such as "jobs/3/events?from=20". Appends the document and
 * returns its media type, or NULL: with ERROR_USAGE for a bad query, else as there is no such
 * thing.
 */
const char *view_render(struct scheduler *scheduler, const char *target, struct buffer *out,
                        struct error *error);
/* Call it first. If it is false, the shelf is reading what the view needs. */
bool view_is_ready(struct scheduler *scheduler, const char *target);
/* What `copse status --json` prints. */
json_t *status_describe(struct scheduler *scheduler);
