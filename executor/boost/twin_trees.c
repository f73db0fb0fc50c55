#include "executor/boost/twin_trees.h"

#include "executor/table/value_set.h"

#include <math.h>

#define NO_CHILD (-1)

struct tree {
    const struct item *whole, *lefts, *rights, *parents, *indices, *conditions, *defaults_left;
    size_t nodes;
    bool *is_mirrored; /* by node: its children are to change places */
};

static struct tree tree_open(const struct item *whole) {
    struct tree tree = {.whole = whole,
                        .lefts = item_member(whole, "left_children"),
                        .rights = item_member(whole, "right_children"),
                        .parents = item_member(whole, "parents"),
                        .indices = item_member(whole, "split_indices"),
                        .conditions = item_member(whole, "split_conditions"),
                        .defaults_left = item_member(whole, "default_left")};
    tree.nodes = tree.lefts->count;
    tree.is_mirrored = xcalloc(tree.nodes, sizeof(bool));
    return tree;
}

static bool is_split(const struct tree *tree, size_t node) {
    return item_at(tree->lefts, node) != NO_CHILD;
}

static size_t child_of(const struct tree *tree, size_t node, bool is_right) {
    return (size_t)item_at(is_right != tree->is_mirrored[node] ? tree->rights : tree->lefts, node);
}

static void set_split(const struct tree *tree, size_t node, size_t index, double threshold,
                      bool missing_goes_left) {
    item_set_at(tree->indices, node, (double)index);
    item_set_at(tree->conditions, node, threshold);
    item_set_at(tree->defaults_left, node, missing_goes_left);
}

/* These two give the old number of each new node. A right child must follow its sibling. */
static void order_by_level(const struct tree *tree, size_t *order) {
    for (size_t next = 0, count = 1; next < count; next++)
        for (int side = 0; side < 2 && is_split(tree, order[next]); side++)
            order[count++] = child_of(tree, order[next], side);
}

static void order_as_it_is(const struct tree *tree, size_t *order) {
    for (size_t node = 0; node < tree->nodes; node++)
        order[node] = node;
    for (size_t node = 0; node < tree->nodes; node++) {
        if (tree->is_mirrored[node]) {
            order[child_of(tree, node, true)] = child_of(tree, node, false);
            order[child_of(tree, node, false)] = child_of(tree, node, true);
        }
    }
}

/* The splits on categories are listed apart, in the order of their nodes. */
static void renumber_categories(const struct tree *tree, const size_t *order) {
    const struct item *nodes = item_member(tree->whole, "categories_nodes");
    if (nodes == NULL || nodes->count == 0)
        return;
    size_t *places = xcalloc(tree->nodes, sizeof(size_t)), count = 0; /* counted from 1 */
    size_t *splits = xcalloc(nodes->count, sizeof(size_t));
    for (size_t i = 0; i < nodes->count; i++)
        places[(size_t)item_at(nodes, i)] = i + 1;
    for (size_t node = 0; node < tree->nodes; node++) {
        if (places[order[node]] > 0) {
            splits[count] = places[order[node]] - 1;
            item_set_at(nodes, count++, (double)node);
        }
    }
    item_reorder(item_member(tree->whole, "categories_segments"), splits, count);
    item_reorder(item_member(tree->whole, "categories_sizes"), splits, count);
    free(splits);
    free(places);
}

/* Leaves with several outputs are listed apart too. Their "right child" is their place in that
 * list. */
static void renumber_leaves(const struct tree *tree) {
    const struct item *weights = item_member(tree->whole, "leaf_weights");
    if (weights == NULL)
        return;
    size_t *leaves = xcalloc(tree->nodes, sizeof(size_t)), count = 0;
    for (size_t node = 0; node < tree->nodes; node++) {
        if (!is_split(tree, node)) {
            leaves[count] = (size_t)item_at(tree->rights, node);
            item_set_at(tree->rights, node, (double)count++);
        }
    }
    item_reorder(weights, leaves, count);
    free(leaves);
}

/* Also frees what tree_open made. */
static void renumber(struct tree *tree, void (*find_order)(const struct tree *, size_t *order)) {
    static const char *const by_node[] = {
        "left_children", "right_children", "parents",     "split_indices", "split_conditions",
        "default_left",  "split_type",     "sum_hessian", "loss_changes",  "base_weights"};
    size_t *order = xcalloc(2 * tree->nodes, sizeof(size_t)), *numbers = order + tree->nodes;
    find_order(tree, order);
    for (size_t node = 0; node < tree->nodes; node++)
        numbers[order[node]] = node;
    for (size_t node = 0; node < tree->nodes; node++) {
        if (!is_split(tree, node))
            continue;
        size_t left = child_of(tree, node, false), right = child_of(tree, node, true);
        item_set_at(tree->lefts, node, (double)numbers[left]);
        item_set_at(tree->rights, node, (double)numbers[right]);
        item_set_at(tree->parents, left, (double)numbers[node]);
        item_set_at(tree->parents, right, (double)numbers[node]);
    }
    for (size_t i = 0; i < COUNT_OF(by_node); i++)
        item_reorder(item_member(tree->whole, by_node[i]), order, tree->nodes);
    renumber_categories(tree, order);
    renumber_leaves(tree);
    free(order);
    free(tree->is_mirrored);
}

static void import_split(const struct twin_feature *feature, const struct tree *tree, size_t node) {
    float threshold = (float)item_at(tree->conditions, node);
    uint32_t left;
    floats_count_below(feature->bounds, feature->bins, &threshold, 1, &left);
    bool is_mirrored = tree->is_mirrored[node] = item_at(tree->defaults_left, node) != 0;
    size_t below = is_mirrored ? feature->bins - left : left;
    /* On a matrix, XGBoost takes the first bin for a value that is less than its own. */
    set_split(tree, node, feature->column + is_mirrored, below > 0 ? (double)below : -INFINITY,
              false);
}

void twin_tree_import(const struct twins *twins, const struct item *whole) {
    struct tree tree = tree_open(whole);
    for (size_t node = 0; node < tree.nodes; node++) {
        size_t index = (size_t)item_at(tree.indices, node);
        /* A node that was pruned away has an index that no feature has. */
        if (!is_split(&tree, node) || index >= twins->features.count)
            continue;
        const struct twin_feature *feature = &twins->features.items[index];
        if (feature->bins > 0)
            import_split(feature, &tree, node);
        else
            item_set_at(tree.indices, node, (double)feature->column);
    }
    renumber(&tree, order_as_it_is);
}

static void export_split(const struct twins *twins, const struct tree *tree, size_t node) {
    size_t column = (size_t)item_at(tree->indices, node);
    size_t index = twins->features_by_column.items[column];
    const struct twin_feature *feature = &twins->features.items[index];
    if (feature->bins == 0) {
        item_set_at(tree->indices, node, (double)index);
        return;
    }
    double threshold = fmax(item_at(tree->conditions, node), 0);
    bool is_mirrored = tree->is_mirrored[node] = column > feature->column;
    bool missing_is_below = threshold > (double)feature->bins;
    size_t below = missing_is_below ? feature->bins : (size_t)threshold;
    set_split(tree, node, index, feature->bounds[is_mirrored ? feature->bins - below : below],
              missing_is_below != is_mirrored);
}

void twin_tree_export(const struct twins *twins, const struct item *whole, bool grows_by_level) {
    struct tree tree = tree_open(whole);
    for (size_t node = 0; node < tree.nodes; node++)
        if (is_split(&tree, node))
            export_split(twins, &tree, node);
    renumber(&tree, grows_by_level ? order_by_level : order_as_it_is);
}
