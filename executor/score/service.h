/* `copse-executor --score` serves a model to the Python process that has started it, which so gets
 * the values of `copse predict` without a cluster, and without Copse's libraries beside its own.
 *
 * A message is its size as a uint64, and then its bytes. The first on standard input is the model.
 * After that, each request is a spec of predict and a partition of a frame, which may be empty. The
 * answer is the JSON that python/copse/_wire.py declares. Unless that tells of a failure, there
 * follow the numbers of the rows that were scored, as uint64, and then each column. One that names
 * classes has their numbers, as uint32. */
#pragma once

#define SCORING_SERVICE_MODE "--score"

/* Returns the exit status. */
int scoring_service_main(void);
