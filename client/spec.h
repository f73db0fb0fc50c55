/* A copse_spec, and what Copse's own clients do with jobs beyond copse.h. */
#pragma once

#include "client/client.h"
#include "common/array.h"
#include "proto/job_spec.h"

/* What is uploaded for one value of an option, in place of the file that the value names. */
struct spec_contents {
    const struct flag *option;
    size_t index;
    struct buffer bytes;
};

struct copse_spec {
    const struct job_schema *schema;
    json_t *values;
    ARRAY(struct spec_contents) contents;
};

/* spec.c */
/* Like copse_spec_set for an option that is uploaded, but `label` is only what users see of it. */
bool spec_set_contents(copse_spec *spec, const char *option, const char *label, struct bytes bytes,
                       struct error *error);
/* Sets an array for each option that is uploaded: the numbers of the uploads, with 0 for a URL. The
 * keys of sealed code go into the spec. */
bool spec_upload(copse_client *client, const copse_spec *spec, json_t *uploads,
                 struct error *error);

/* jobs.c */
/* Puts what a job has left in the frame into `client->lent`. */
bool client_collect_frame(copse_client *client, const char *frame, struct error *error);
