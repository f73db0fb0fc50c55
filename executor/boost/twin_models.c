#include "executor/boost/twin_models.h"

#include "executor/boost/model.h"
#include "executor/boost/twin_trees.h"

#include <stdio.h>

/* A model as XGBoost has just saved it, so that all its parts are there and have their types. */
struct draft {
    struct buffer file;
    struct item document;
    struct item *trees;
    struct buffer segments;
    char width[24];
};

static bool draft_of_booster(BoosterHandle booster, struct draft *out, struct error *error) {
    struct bytes saved;
    if (!xgb_save(booster, false, &saved, error))
        return false;
    buffer_append(&out->file, saved.data, saved.size);
    if (!document_read(buffer_bytes(&out->file), &out->document, error))
        return false;
    out->trees = item_to_edit(document_forest(&out->document), "trees");
    return out->trees != NULL || fail(error, "the model has no trees");
}

/* Without the names of features, which a model gets anew whenever it is saved. */
static bool draft_of_file(struct bytes model, struct draft *out, struct error *error) {
    BoosterHandle booster;
    if (!model_load(model, &booster, error))
        return false;
    bool ok = xgb_ok(XGBoosterSetStrFeatureInfo(booster, "feature_name", NULL, 0), error) &&
              xgb_ok(XGBoosterSetStrFeatureInfo(booster, "feature_type", NULL, 0), error) &&
              draft_of_booster(booster, out, error);
    XGBoosterFree(booster);
    return ok;
}

static void draft_free(struct draft *draft) {
    document_free(&draft->document);
    buffer_free(&draft->file);
    buffer_free(&draft->segments);
}

/* The names of categories have an entry for each feature, and so has the list of where they start.
 */
static void pick_categories(struct draft *draft, const size_t *sources, size_t width) {
    const struct item *categories = item_member(document_forest(&draft->document), "cats");
    struct item *names = item_to_edit(categories, "enc");
    struct item *segments = item_to_edit(categories, "feature_segments");
    if (names == NULL || names->count == 0)
        return;
    size_t entry_bytes = segments->bytes.size / segments->count;
    for (size_t i = 0; i <= width; i++) {
        size_t source = i < width ? sources[i] : names->count;
        buffer_append(&draft->segments, segments->bytes.data + source * entry_bytes, entry_bytes);
    }
    segments->bytes = buffer_bytes(&draft->segments);
    segments->count = width + 1;
    item_pick(names, sources, width);
}

/* Feature i of the model is from now on what feature `sources[i]` was. */
static void set_features(struct draft *draft, const size_t *sources, size_t width) {
    snprintf(draft->width, sizeof(draft->width), "%zu", width);
    const struct item *learner = item_member(&draft->document, "learner");
    item_to_edit(item_member(learner, "learner_model_param"), "num_feature")->bytes =
        bytes_of_text(draft->width);
    for (size_t i = 0; i < draft->trees->count; i++)
        item_to_edit(item_member(&draft->trees->children[i], "tree_param"), "num_feature")->bytes =
            bytes_of_text(draft->width);
    pick_categories(draft, sources, width);
}

bool twin_model_import(const struct twin_models *models, struct bytes *model, struct buffer *room,
                       struct error *error) {
    const struct twins *twins = models->twins;
    if (twins == NULL || model->size == 0)
        return true;
    struct draft draft = {0};
    bool ok = draft_of_file(*model, &draft, error);
    if (ok) {
        for (size_t i = 0; i < draft.trees->count; i++)
            twin_tree_import(twins, &draft.trees->children[i]);
        set_features(&draft, twins->features_by_column.items, twins->columns.width);
        document_write(&draft.document, room);
        *model = buffer_bytes(room);
    }
    draft_free(&draft);
    return ok;
}

static void export_trees(const struct twin_models *models, const struct item *trees,
                         const struct item *earlier_trees) {
    for (size_t i = 0; i < trees->count; i++) {
        if (earlier_trees != NULL && i < earlier_trees->count) {
            struct item imported = trees->children[i];
            trees->children[i] = earlier_trees->children[i];
            earlier_trees->children[i] = imported;
        } else {
            twin_tree_export(models->twins, &trees->children[i], models->grows_by_level);
        }
    }
}

static bool write_ordinary(const struct twin_models *models, BoosterHandle booster,
                           struct buffer *out, struct error *error) {
    struct draft earlier = {0}, draft = {0};
    bool ok = (models->earlier_model.size == 0 ||
               draft_of_file(models->earlier_model, &earlier, error)) &&
              draft_of_booster(booster, &draft, error);
    if (ok) {
        ARRAY(size_t) columns = {0};
        array_each (feature, &models->twins->features)
            array_push(&columns, feature->column);
        export_trees(models, draft.trees, earlier.trees);
        set_features(&draft, columns.items, columns.count);
        document_write(&draft.document, out);
        array_free(&columns);
    }
    draft_free(&draft);
    draft_free(&earlier);
    return ok;
}

bool twin_model_export(const struct twin_models *models, BoosterHandle booster, BoosterHandle *out,
                       struct error *error) {
    bst_ulong width = 0;
    *out = NULL;
    if (models->twins == NULL)
        return true;
    if (!xgb_ok(XGBoosterGetNumFeature(booster, &width), error))
        return false;
    if (width == models->twins->features.count)
        return true;
    struct buffer file = {0};
    bool ok = write_ordinary(models, booster, &file, error) &&
              xgb_ok(XGBoosterCreate(NULL, 0, out), error) &&
              xgb_ok(XGBoosterLoadModelFromBuffer(*out, file.data, file.size), error);
    buffer_free(&file);
    if (!ok && *out != NULL) {
        XGBoosterFree(*out);
        *out = NULL;
    }
    return ok;
}
