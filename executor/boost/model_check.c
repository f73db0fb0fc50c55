#include "executor/boost/model_check.h"

#include "executor/boost/document.h"

#include <float.h>
#include <math.h>

/* XGBoost holds a category's code in a float. */
#define CATEGORY_CODES_MAX 0x1p24
#define NO_CHILD (-1)

struct shape {
    double features, outputs;
};

/* The lists of one tree. Their memory serves all trees in turn. */
struct tree {
    const struct item *item;
    size_t nodes;
    double leaf_size;
    number_list lefts, rights, parents, features, values;
    number_list types, listed, starts, sizes, categories;
    ARRAY(size_t) pending;
};

static bool is_index(double value, double count) {
    return value >= 0 && value < count && value == floor(value);
}

static bool is_finite_float(double value) {
    return fabs(value) <= FLT_MAX * (1 + (double)FLT_EPSILON / 4);
}

static bool fail_at(const char *key, struct error *error) {
    return fail(error, "its \"%s\" is missing or damaged", key);
}

/* SIZE_MAX unless the member is a list. */
static size_t length_of(const struct item *object, const char *key) {
    const struct item *list = item_member(object, key);
    return list && (list->kind == ITEM_LIST || list->kind == ITEM_NUMBERS) ? list->count : SIZE_MAX;
}

/* `count` is SIZE_MAX if any will do. */
static bool read_list(const struct item *object, const char *key, size_t count, number_list *out,
                      struct error *error) {
    return (item_numbers(item_member(object, key), out) &&
            (count == SIZE_MAX || out->count == count)) ||
           fail_at(key, error);
}

static bool read_indices(const struct item *object, const char *key, size_t count, double limit,
                         number_list *out, struct error *error) {
    if (!read_list(object, key, count, out, error))
        return false;
    array_each (index, out)
        if (!is_index(*index, limit))
            return fail_at(key, error);
    return true;
}

/* Where each of some stretches starts, and then where the last ends. */
static bool read_offsets(const struct item *object, const char *key, size_t end, number_list *out,
                         struct error *error) {
    if (!read_indices(object, key, SIZE_MAX, (double)end + 1, out, error))
        return false;
    bool ok = out->count > 0 && out->items[0] == 0 && out->items[out->count - 1] == (double)end;
    for (size_t i = 1; ok && i < out->count; i++)
        ok = out->items[i - 1] <= out->items[i];
    return ok || fail_at(key, error);
}

static bool read_nodes(struct tree *tree, const struct shape *shape, struct error *error) {
    static const char *const by_node[] = {"default_left", "split_conditions", "loss_changes",
                                          "sum_hessian"};
    const struct item *item = tree->item, *param = item_member(item, "tree_param");
    tree->leaf_size = item_number(item_member(param, "size_leaf_vector"));
    if (!read_list(item, "left_children", SIZE_MAX, &tree->lefts, error))
        return false;
    size_t nodes = tree->nodes = tree->lefts.count;
    if (nodes == 0 || item_number(item_member(param, "num_nodes")) != (double)nodes ||
        !(is_index(tree->leaf_size, 2) || tree->leaf_size == shape->outputs))
        return fail_at("tree_param", error);
    for (size_t i = 0; i < COUNT_OF(by_node); i++)
        if (length_of(item, by_node[i]) != nodes)
            return fail_at(by_node[i], error);
    size_t weights = length_of(item, "base_weights");
    if (weights == SIZE_MAX || weights < nodes)
        return fail_at("base_weights", error);
    if (!read_list(item, "right_children", nodes, &tree->rights, error) ||
        !read_list(item, "parents", nodes, &tree->parents, error) ||
        !read_list(item, "split_indices", nodes, &tree->features, error) ||
        !read_list(item, tree->leaf_size > 1 ? "leaf_weights" : "split_conditions", SIZE_MAX,
                   &tree->values, error))
        return false;
    for (size_t node = 1; node < nodes; node++)
        if (!is_index(tree->parents.items[node], (double)nodes))
            return fail_at("parents", error);
    double above_root = tree->parents.items[0];
    return above_root == -1 || above_root == INT32_MAX || fail_at("parents", error);
}

/* A leaf with several values has their place where its right child would be. */
static bool check_leaf(const struct tree *tree, size_t node, struct error *error) {
    size_t size = tree->leaf_size > 1 ? (size_t)tree->leaf_size : 1;
    size_t places = tree->values.count / size;
    double place = size > 1 ? tree->rights.items[node] : (double)node;
    if (!is_index(place, (double)places))
        return fail(error, "leaf %zu has no values", node);
    for (size_t i = 0; i < size; i++)
        if (!is_finite_float(tree->values.items[(size_t)place * size + i]))
            return fail(error, "the value of leaf %zu is not finite", node);
    return true;
}

/* Each child names its parent and none is the root, so no node is reached twice. */
static bool check_paths(struct tree *tree, const struct shape *shape, struct error *error) {
    size_t reached = 0;
    tree->pending.count = 0;
    array_push(&tree->pending, 0);
    for (; tree->pending.count > 0; reached++) {
        size_t node = array_pop(&tree->pending);
        double left = tree->lefts.items[node];
        if (left == NO_CHILD) {
            if (!check_leaf(tree, node, error))
                return false;
            continue;
        }
        /* The predictor finds the right child by adding 1 to the left. */
        if (left == 0 || !is_index(left, (double)tree->nodes - 1) ||
            tree->rights.items[node] != left + 1 ||
            tree->parents.items[(size_t)left] != (double)node ||
            tree->parents.items[(size_t)left + 1] != (double)node)
            return fail(error, "node %zu has impossible children", node);
        if (!is_index(tree->features.items[node], shape->features))
            return fail(error, "node %zu splits on feature %.0f, of %.0f", node,
                        tree->features.items[node], shape->features);
        array_push(&tree->pending, (size_t)left);
        array_push(&tree->pending, (size_t)left + 1);
    }
    double pruned = item_number(item_member(item_member(tree->item, "tree_param"), "num_deleted"));
    return (double)reached + (isnan(pruned) ? 0 : pruned) == (double)tree->nodes ||
           fail(error, "only %zu of its %zu nodes can be reached", reached, tree->nodes);
}

static bool check_category_splits(struct tree *tree, struct error *error) {
    const struct item *item = tree->item;
    if (item_member(item, "split_type") == NULL && item_member(item, "categories") == NULL)
        return true;
    if (!read_indices(item, "split_type", tree->nodes, 2, &tree->types, error) ||
        !read_indices(item, "categories", SIZE_MAX, CATEGORY_CODES_MAX, &tree->categories, error) ||
        !read_list(item, "categories_nodes", SIZE_MAX, &tree->listed, error))
        return false;
    size_t count = tree->listed.count, next = 0;
    double categories = (double)tree->categories.count;
    if (!read_indices(item, "categories_segments", count, categories, &tree->starts, error) ||
        !read_indices(item, "categories_sizes", count, categories + 1, &tree->sizes, error))
        return false;
    for (size_t node = 0; node < tree->nodes; node++) {
        if (tree->types.items[node] == 0)
            continue;
        if (next == count || tree->listed.items[next] != (double)node ||
            tree->starts.items[next] + tree->sizes.items[next] > categories)
            return fail(error, "the categories of node %zu are damaged", node);
        next++;
    }
    return next == count || fail_at("categories_nodes", error);
}

static void tree_free(struct tree *tree) {
    number_list *lists[] = {&tree->lefts,  &tree->rights,    &tree->parents, &tree->features,
                            &tree->values, &tree->types,     &tree->listed,  &tree->starts,
                            &tree->sizes,  &tree->categories};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        array_free(lists[i]);
    array_free(&tree->pending);
}

static bool check_trees(const struct item *trees, const struct shape *shape, struct error *error) {
    struct tree tree = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < trees->count; i++) {
        tree.item = &trees->children[i];
        ok = ((item_number(item_member(tree.item, "id")) == (double)i || fail_at("id", error)) &&
              read_nodes(&tree, shape, error) && check_paths(&tree, shape, error) &&
              check_category_splits(&tree, error)) ||
             fail_in(error, "tree %zu", i);
    }
    tree_free(&tree);
    return ok;
}

/* Text has offsets into its bytes, and a feature without categories has no offsets at all. */
static bool count_names(const struct item *feature, size_t *count, struct error *error) {
    size_t offset_count = length_of(feature, "offsets");
    if ((*count = length_of(feature, "values")) == SIZE_MAX)
        return fail_at("values", error);
    if (offset_count == SIZE_MAX || (offset_count == 0 && *count == 0))
        return true;
    number_list offsets = {0};
    bool ok = read_offsets(feature, "offsets", *count, &offsets, error);
    *count = offset_count - 1;
    array_free(&offsets);
    return ok;
}

static bool check_category_names(const struct item *cats, const struct shape *shape,
                                 struct error *error) {
    const struct item *features = item_member(cats, "enc");
    if (features == NULL || features->kind != ITEM_LIST ||
        (features->count > 0 && (double)features->count != shape->features))
        return fail_at("enc", error);
    number_list starts = {0}, order = {0};
    bool ok = read_list(cats, "sorted_idx", SIZE_MAX, &order, error);
    if (ok && (features->count > 0 || length_of(cats, "feature_segments") > 0))
        ok = read_offsets(cats, "feature_segments", order.count, &starts, error) &&
             (starts.count == features->count + 1 || fail_at("feature_segments", error));
    for (size_t i = 0, count; ok && i < features->count; i++) {
        ok = count_names(&features->children[i], &count, error) &&
             (starts.items[i + 1] - starts.items[i] == (double)count ||
              fail_at("feature_segments", error));
        for (size_t at = 0; ok && at < count; at++)
            ok = is_index(order.items[(size_t)starts.items[i] + at], (double)count) ||
                 fail_at("sorted_idx", error);
    }
    array_free(&starts);
    array_free(&order);
    return ok;
}

static bool check_weights(const struct item *object, const char *key, double count,
                          struct error *error) {
    number_list weights = {0};
    bool ok = item_numbers(item_member(object, key), &weights) && (double)weights.count == count;
    array_each (weight, &weights)
        ok &= is_finite_float(*weight);
    array_free(&weights);
    return ok || fail_at(key, error);
}

/* Before XGBoost 3.4, dropout wraps the trees' booster in one of its own. */
static bool check_forest(const struct item *booster, const struct shape *shape,
                         struct error *error) {
    const struct item *inner = item_member(booster, "gbtree");
    const struct item *model = item_member(inner ? inner : booster, "model");
    const struct item *trees = item_member(model, "trees"), *cats = item_member(model, "cats");
    const struct item *dropout = item_member(booster, "weight_drop") ? booster : model;
    if (trees == NULL || trees->kind != ITEM_LIST)
        return fail_at("trees", error);
    number_list list = {0};
    bool ok = read_indices(model, "tree_info", trees->count, shape->outputs, &list, error) &&
              (item_member(model, "iteration_indptr") == NULL ||
               read_offsets(model, "iteration_indptr", trees->count, &list, error)) &&
              (item_member(dropout, "weight_drop") == NULL ||
               check_weights(dropout, "weight_drop", (double)trees->count, error)) &&
              (cats == NULL || check_category_names(cats, shape, error) ||
               fail_in(error, "the names of its categories")) &&
              check_trees(trees, shape, error);
    array_free(&list);
    return ok;
}

static bool check_learner(const struct item *learner, struct error *error) {
    static const char *const by_feature[] = {"feature_names", "feature_types"};
    const struct item *param = item_member(learner, "learner_model_param");
    const struct item *booster = item_member(learner, "gradient_booster");
    const struct item *name = item_member(booster, "name");
    /* Early releases have no num_target, and fmax passes over what is absent. */
    struct shape shape = {item_number(item_member(param, "num_feature")),
                          fmax(1, fmax(item_number(item_member(param, "num_class")),
                                       item_number(item_member(param, "num_target"))))};
    if (!is_index(shape.features - 1, INT32_MAX) || !is_index(shape.outputs, INT32_MAX))
        return fail_at("learner_model_param", error);
    for (size_t i = 0; i < COUNT_OF(by_feature); i++) {
        size_t count = length_of(learner, by_feature[i]);
        if (count != SIZE_MAX && count != 0 && (double)count != shape.features)
            return fail_at(by_feature[i], error);
    }
    if (name != NULL && bytes_equal(name->bytes, bytes_of_text("gblinear")))
        return check_weights(item_member(booster, "model"), "weights",
                             (shape.features + 1) * shape.outputs, error);
    return check_forest(booster, &shape, error);
}

bool model_check(struct bytes model, struct model_size *size, struct error *error) {
    struct item document;
    bool ok = document_read(model, &document, error) &&
              check_learner(item_member(&document, "learner"), error);
    *size = model_size_of(&document);
    document_free(&document);
    return ok;
}
