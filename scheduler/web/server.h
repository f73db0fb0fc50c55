/* The scheduler's HTTP side: the page, /api/v1/, /metrics and /healthz. It only reads.
 *
 * It runs on the scheduler's own loop, so it needs no locks. Its sockets never block, and it gets a
 * bounded share of the loop's time and of memory, whatever the viewers do. */
#pragma once

#include "common/flags.h"
#include "scheduler/daemon/scheduler.h"

extern const struct flag server_flags[];

/* Sets `scheduler->server`, which stays NULL with `--http off`. */
bool server_open(struct scheduler *scheduler, const json_t *flags, struct error *error);
/* Both accept NULL. */
const char *server_url(const struct server *server);
void server_close(struct server *server);
/* Looks again at the requests that wait for the shelf. Accepts NULL. */
void server_resume_viewers(struct server *server);
