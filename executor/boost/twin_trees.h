/* Rewriting one tree of a model in UBJSON, in place. */
#pragma once

#include "executor/boost/document_edit.h"
#include "executor/boost/twins.h"

/* The tree then sends each bin the way that it sent the bin's lowest value. */
void twin_tree_import(const struct twins *twins, const struct item *tree);
void twin_tree_export(const struct twins *twins, const struct item *tree, bool grows_by_level);
