#include "executor/score/shared_model.h"

#include "common/text.h"
#include "executor/boost/model.h"
#include "executor/memory_budget.h"
#include "executor/table/headings.h"

#include <malloc.h>
#include <pthread.h>

/* XGBoost counts the splits of each feature in several arrays, and makes up names for all. */
#define SCORED_FEATURE_BYTES 96

struct loaded_model {
    struct shared_model model;
    const uint8_t *file;
    int64_t reserved_bytes;
    size_t users;
};

static struct {
    pthread_mutex_t lock;
    ARRAY(struct loaded_model *) all;
} models = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Python's early stopping notes the best round, and keeps the rounds after it. */
static bool choose_rounds(struct shared_model *model, bool ends_at_best, struct error *error) {
    const char *noted;
    int found;
    int64_t best;
    if (!xgb_ok(XGBoosterGetAttr(model->booster, "best_iteration", &noted, &found), error) ||
        !xgb_ok(XGBoosterBoostedRounds(model->booster, &model->rounds), error))
        return false;
    if (!found || !text_to_integer(noted, &best) || best < 0 || best + 1 >= model->rounds)
        return true;
    model->best_rounds = (int)best + 1;
    if (!ends_at_best)
        return true;
    BoosterHandle sliced;
    if (!memory_check((uint64_t)(2 * model_loaded_bytes(model->size)), error,
                      "cutting the model") ||
        !xgb_ok(XGBoosterSlice(model->booster, 0, model->best_rounds, 1, &sliced), error))
        return fail_in(error, "--best-round");
    XGBoosterFree(model->booster);
    model->booster = sliced;
    model->rounds = model->best_rounds;
    model->best_rounds = 0;
    return true;
}

/* Which end features a model without names splits on shows how its indices were counted. */
static bool find_used_ends(struct shared_model *model, struct error *error) {
    bst_ulong count, dimensions, width;
    const bst_ulong *shape;
    const char **names;
    const float *scores;
    if (!xgb_ok(XGBoosterGetNumFeature(model->booster, &width), error) ||
        !memory_check(width * SCORED_FEATURE_BYTES, error, "a model of %s features",
                      format_count(width).text) ||
        !xgb_ok(XGBoosterFeatureScore(model->booster, "{\"importance_type\":\"weight\"}", &count,
                                      &names, &dimensions, &shape, &scores),
                error))
        return false;
    for (size_t i = 0; i < count; i++) {
        model->uses_first |= invented_name_number(names[i]) == 0;
        model->uses_last |= invented_name_number(names[i]) == width - 1;
    }
    return true;
}

static bool move_to_gpu(const struct shared_model *model, struct error *error) {
    char *device = xasprintf("cuda:%d", model->gpu);
    bool ok = xgb_ok(XGBoosterSetParam(model->booster, "device", device), error);
    free(device);
    return ok;
}

/* Asking for the configuration also applies it, so that no prediction has to. */
static bool load(struct bytes file, bool ends_at_best, struct shared_model *model,
                 struct error *error) {
    json_t *config = NULL;
    if (!model_load_measured(file, &model->booster, &model->size, error))
        return false;
    malloc_trim(0);
    if (!choose_rounds(model, ends_at_best, error) ||
        !xgb_ok(XGBoosterSetParam(model->booster, "nthread", "1"), error) ||
        (model->gpu != NO_GPU && !move_to_gpu(model, error)) || !find_used_ends(model, error) ||
        (model->objective = model_objective(model->booster, error)) == NULL ||
        (config = xgb_config(model->booster, error)) == NULL)
        return false;
    const char *kind = json_get_text(
        json_object_get(json_object_get(config, "learner"), "gradient_booster"), "name");
    model->is_linear = kind != NULL && strcmp(kind, "gblinear") == 0;
    json_decref(config);
    return true;
}

static void loaded_model_free(struct loaded_model *loaded) {
    if (loaded->model.booster != NULL)
        XGBoosterFree(loaded->model.booster);
    memory_reserve(-loaded->reserved_bytes);
    free(loaded->model.objective);
    free(loaded);
}

/* The models must be locked. */
static struct loaded_model *find_or_load(struct bytes file, bool ends_at_best, int gpu,
                                         struct error *error) {
    array_each (loaded, &models.all)
        if ((*loaded)->file == file.data && (*loaded)->model.gpu == gpu &&
            !(*loaded)->model.is_linear)
            return *loaded;
    struct loaded_model *loaded = NEW(struct loaded_model);
    loaded->file = file.data;
    loaded->model.gpu = gpu;
    if (!load(file, ends_at_best, &loaded->model, error)) {
        loaded_model_free(loaded);
        return NULL;
    }
    if (!loaded->model.is_linear)
        loaded->reserved_bytes = (int64_t)model_loaded_bytes(loaded->model.size);
    memory_reserve(loaded->reserved_bytes);
    array_push(&models.all, loaded);
    return loaded;
}

bool shared_model_open(struct bytes file, bool ends_at_best, int gpu,
                       const struct shared_model **out, struct error *error) {
    pthread_mutex_lock(&models.lock);
    struct loaded_model *loaded = find_or_load(file, ends_at_best, gpu, error);
    if (loaded != NULL)
        loaded->users++;
    pthread_mutex_unlock(&models.lock);
    *out = loaded ? &loaded->model : NULL;
    return loaded != NULL;
}

void shared_model_close(const struct shared_model *model) {
    pthread_mutex_lock(&models.lock);
    for (size_t i = 0; i < models.all.count; i++) {
        struct loaded_model *loaded = models.all.items[i];
        if (&loaded->model == model && --loaded->users == 0) {
            array_remove_unordered(&models.all, i);
            loaded_model_free(loaded);
            break;
        }
    }
    pthread_mutex_unlock(&models.lock);
}
