/* This process's counts of requests. Any thread may call these. */
#pragma once

#include "common/json.h"
#include "executor/store/location.h"

/* As the services bill them. Requests for credentials are not counted. */
enum request_class { CLASS_CREDENTIALS, CLASS_LIST, CLASS_READ, CLASS_WRITE, CLASS_DELETE };

void usage_begin(enum service service, enum request_class class, bool is_retry);
void usage_end(enum request_class class, uint64_t bytes_read, uint64_t bytes_written);
/* Starts again from zero. NULL if there were no requests. */
json_t *usage_take(void);
