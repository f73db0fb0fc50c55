/* What a task or a job asked of object stores, as the "storage" member of its summary:
 *
 *   {"requests": {"list": 1, "read": 16, "write": 0, "delete": 0}, "retries": 0, "bytes_read": 9,
 *    "bytes_written": 0, "seconds": 0.5, "bytes_per_second": 18.0, "cost_usd": 0.0000114}
 *
 * Requests include retries. "seconds" is the time with a request under way, added over tasks. */
#pragma once

#include "common/json.h"

/* Adds `usage`, which may be NULL, to `*total`, which starts as NULL. */
void storage_usage_add(json_t **total, const json_t *usage);
/* One line for people, without a line end. */
void storage_usage_describe(struct buffer *out, const json_t *usage);
