/* The local files that a file's name, a folder or a glob stands for. */
#pragma once

#include "common/error.h"

#include <stddef.h>
#include <sys/stat.h>

struct walk_visitor {
    /* `path + root_size` is the part that the walk found. Failing ends the walk. */
    bool (*visit)(void *context, const char *path, size_t root_size, const struct stat *status,
                  struct error *error);
    void *context;
    bool is_lenient; /* pass over what cannot be read, and enter Delta tables and their like */
};

/* Visits in any order, and follows links. Finding nothing is no error. */
bool walk_source(const char *source, const struct walk_visitor *visitor, struct error *error);
