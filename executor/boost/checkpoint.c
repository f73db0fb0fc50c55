#include "executor/boost/checkpoint.h"

#include "common/hash.h"
#include "executor/store/store.h"
#include "proto/job_spec.h"

#define ATTRIBUTE "copse_checkpoint"

/* Paths and uploads are told apart by their contents, and the rest only says where things go. */
static bool shapes_the_model(const struct flag *flag) {
    static const char *const others[] = {"attempts", "score-training", "layout",
                                         "function-timeout"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(flag->name, others[i]) == 0)
            return false;
    return flag->type != OPTION_PATH && flag->type != OPTION_UPLOAD && flag->type != OPTION_CODE &&
           flag->type != OPTION_DOWNLOAD && !(flag->traits & OPTION_INTERNAL);
}

json_t *checkpoint_identity(const json_t *spec, const char *files) {
    struct error unused;
    struct buffer text = {0};
    json_t *options = json_object();
    for (flag_groups group = job_schema_find("train", &unused)->groups; *group != NULL; group++) {
        for (const struct flag *flag = *group; flag->name != NULL; flag++) {
            if (!shapes_the_model(flag) || json_object_get(spec, flag->name) == NULL)
                continue;
            text.size = 0;
            json_write(&text, json_object_get(spec, flag->name));
            json_object_set_new(options, flag->name, json_hash(hash_bytes(buffer_bytes(&text))));
        }
    }
    buffer_free(&text);
    return json_pack("{so ss?}", "options", options, "files", files);
}

bool checkpoint_mark(BoosterHandle booster, const struct progress *progress, const json_t *identity,
                     struct error *error) {
    if (progress == NULL)
        return xgb_ok(XGBoosterSetAttr(booster, ATTRIBUTE, NULL), error);
    json_t *state =
        json_pack("{si sO si sb si sf sO* sO*}", "format",
                  progress->is_of_0_1 ? CHECKPOINT_FORMAT_OF_0_1 : CHECKPOINT_FORMAT, "identity",
                  identity, "first_round", progress->first_round, "has_stopped",
                  progress->has_stopped, "best_round", progress->best_round, "best_score",
                  progress->best_score, "results", progress->results, "spreads", progress->spreads);
    struct buffer text = {0};
    json_write(&text, state);
    bool ok = xgb_ok(XGBoosterSetAttr(booster, ATTRIBUTE, buffer_text(&text)), error);
    buffer_free(&text);
    json_decref(state);
    return ok;
}

/* A member of `a` that `b` lacks or has otherwise, or NULL. */
static const char *first_difference(const json_t *a, const json_t *b) {
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)a, name, value)
        if (!json_equal(value, json_object_get(b, name)))
            return name;
    return NULL;
}

static bool check_identity(const json_t *now, const json_t *then, struct error *error) {
    const json_t *options = json_object_get(now, "options"),
                 *before = json_object_get(then, "options");
    const char *option = first_difference(options, before), *part = first_difference(now, then);
    option = option ? option : first_difference(before, options);
    if (option != NULL)
        return fail(error, "--%s has changed since the checkpoint was made", option);
    return part == NULL ||
           fail(error, "the data has changed since the checkpoint was made: %s",
                strcmp(part, "files") == 0 ? "the files have other names, sizes or versions"
                                           : "its values, the model of --init, or the code of "
                                             "--objective or --metric are others");
}

bool checkpoint_read(BoosterHandle booster, const json_t *identity, struct progress *out,
                     struct error *error) {
    const char *text;
    int found;
    if (!xgb_ok(XGBoosterGetAttr(booster, ATTRIBUTE, &text, &found), error))
        return false;
    json_t *state = found ? json_from_bytes(bytes_of_text(text), error) : NULL;
    int64_t format = json_get_int(state, "format", 0);
    *out = (struct progress){.first_round = (int)json_get_int(state, "first_round", 0),
                             .has_stopped = json_get_bool(state, "has_stopped"),
                             .is_of_0_1 = format == CHECKPOINT_FORMAT_OF_0_1,
                             .best_round = (int)json_get_int(state, "best_round", -1),
                             .best_score = json_get_number(state, "best_score", 0),
                             .results = json_incref(json_object_get(state, "results")),
                             .spreads = json_incref(json_object_get(state, "spreads"))};
    bool ok =
        format == CHECKPOINT_FORMAT || out->is_of_0_1
            ? check_identity(identity, json_object_get(state, "identity"), error)
            : fail(error, "it is a model, but no checkpoint of format 1 or %d", CHECKPOINT_FORMAT);
    json_decref(state);
    return ok && xgb_ok(XGBoosterBoostedRounds(booster, &out->round), error);
}

char *checkpoint_path(const json_t *spec) {
    const char *folder = json_get_text(spec, "checkpoint");
    const char *name = spec_wants_json_model(spec) ? "checkpoint.json" : "checkpoint.ubj";
    return folder ? store_join(folder, name) : NULL;
}
