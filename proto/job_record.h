/* Training again from the record that `copse show` writes. */
#pragma once

#include "common/json.h"

#define RECORD_FORMAT_KEY "record_format"
#define RECORD_FORMAT 1

/* NULL, as ERROR_USAGE, unless the file is a record that this release reads. */
json_t *job_record_read(const char *path, struct error *error);
/* Gives a spec with --from-record the record's options that it does not have itself. The workers
 * check the inputs. */
bool spec_take_record(json_t *spec, struct error *error);
