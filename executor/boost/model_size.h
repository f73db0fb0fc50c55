/* What a model takes in memory. XGBoost saves and loads one through a tree of JSON values, which
 * is far larger than the model. The figures were measured with XGBoost 3.4. */
#pragma once

#include "executor/boost/document.h"

/* A node of a tree is ten numbers, and the tree itself has about twenty values. */
#define NODE_NUMBERS 10
#define TREE_VALUES 22

struct model_size {
    double numbers; /* in lists of numbers */
    double values;  /* all others, with the lists and objects themselves */
    double text_bytes;
};

/* Of a whole model or any part of one. Accepts NULL. */
struct model_size model_size_of(const struct item *item);
/* `size`, and `times` as much as `more`. */
struct model_size model_size_plus(struct model_size size, double times, struct model_size more);

double model_loaded_bytes(struct model_size size);
/* More than that, as trees that have grown have room to spare. */
double model_trained_bytes(struct model_size size);
double model_file_bytes(struct model_size size, bool is_json);
/* The most that is taken meanwhile, besides the booster. */
double model_saving_bytes(struct model_size size, bool is_json);
/* The most that is taken meanwhile, with the booster but without the file. */
double model_loading_bytes(struct model_size size, bool is_json);

/* As much as can be read of a damaged file. */
struct model_size model_size_of_file(struct bytes file);
