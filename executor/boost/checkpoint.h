/* A checkpoint is a model that can be used as it is, with the state of its training as JSON in the
 * attribute "copse_checkpoint". */
#pragma once

#include "executor/boost/xgb.h"

/* Format 1 has the same members, but its training follows the rules of release 0.1: see
 * proto/release.h. Such training goes on writing format 1. */
#define CHECKPOINT_FORMAT 2
#define CHECKPOINT_FORMAT_OF_0_1 1

/* How far training has come, besides the trees. */
struct progress {
    int first_round; /* of this job; earlier ones are from --init */
    int round;       /* the next */
    bool has_stopped;
    bool is_of_0_1;
    int best_round; /* -1 without --early-stopping */
    double best_score;
    json_t *results; /* of the best round, or else the last */
    json_t *spreads; /* of those that are means over folds, or NULL */
};

/* What has to be the same for a checkpoint to be resumed: hashes of the options that shape the
 * model, and `files`, the fingerprint of the listing. Once rows are loaded, "values" is added. */
json_t *checkpoint_identity(const json_t *spec, const char *files);

/* With no `progress`, makes the booster a plain model again. */
bool checkpoint_mark(BoosterHandle booster, const struct progress *progress, const json_t *identity,
                     struct error *error);
/* Fails, naming the difference, unless the checkpoint agrees with all that `identity` has. The
 * caller frees `results` and `spreads`. */
bool checkpoint_read(BoosterHandle booster, const json_t *identity, struct progress *out,
                     struct error *error);

/* The file in the folder of --checkpoint, or NULL without that flag. The caller frees it. */
char *checkpoint_path(const json_t *spec);
