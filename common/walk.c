#include "common/walk.h"

#include "common/alloc.h"
#include "common/pattern.h"
#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

/* Also ends a walk through links that lead in a circle. */
#define FOLDER_DEPTH_MAX 32

struct walk {
    const char *glob;
    size_t root_size;
    struct walk_visitor visitor;
};

static char *join(const char *folder, const char *name) {
    return xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

static bool walk_folder(const struct walk *walk, const char *folder, int depth,
                        struct error *error);

static bool walk_path(const struct walk *walk, const char *path, int depth, struct error *error) {
    const char *relative = path + walk->root_size;
    if (!walk->visitor.is_lenient && !pattern_check_not_a_table(relative, error))
        return fail_in(error, "%s", path);
    if (!pattern_may_match_below(walk->glob, relative))
        return true;
    struct stat status;
    if (stat(path, &status) != 0)
        return walk->visitor.is_lenient || fail_errno(error, "%s", path);
    if (S_ISDIR(status.st_mode))
        return walk_folder(walk, path, depth + 1, error);
    return !pattern_matches(walk->glob, relative) ||
           walk->visitor.visit(walk->visitor.context, path, walk->root_size, &status, error);
}

static bool walk_folder(const struct walk *walk, const char *folder, int depth,
                        struct error *error) {
    if (depth > FOLDER_DEPTH_MAX)
        return fail(error, "%s: folders nest more than %d deep", folder, FOLDER_DEPTH_MAX);
    DIR *names = opendir(folder);
    if (names == NULL)
        return walk->visitor.is_lenient || fail_errno(error, "%s", folder);
    bool ok = true;
    for (struct dirent *name; ok && (name = readdir(names)) != NULL;) {
        if (strcmp(name->d_name, ".") == 0 || strcmp(name->d_name, "..") == 0)
            continue;
        char *path = join(folder, name->d_name);
        ok = walk_path(walk, path, depth, error);
        free(path);
    }
    closedir(names);
    return ok;
}

/* A table's log lies above its partition folders, and beside Iceberg's data folder. */
static bool check_not_inside_a_table(const char *root, struct error *error) {
    static const char *const marks[] = {"_delta_log", ".hoodie", "metadata/*.metadata.json*"};
    char *folder = xstrdup(root);
    bool ok = true;
    for (char *slash; ok && (slash = strrchr(folder, '/')) != NULL;) {
        *slash = '\0';
        for (size_t i = 0; ok && i < COUNT_OF(marks); i++) {
            char *pattern = xasprintf("%s/%s", folder, marks[i]);
            glob_t found = {0};
            if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
                ok = pattern_check_not_a_table(found.gl_pathv[0], error) ||
                     fail_in(error, "%s", folder);
            globfree(&found);
            free(pattern);
        }
        const char *name = basename(folder);
        if (strchr(name, '=') == NULL && strcmp(name, "data") != 0)
            break;
    }
    free(folder);
    return ok;
}

bool walk_source(const char *source, const struct walk_visitor *visitor, struct error *error) {
    struct stat status;
    bool exists = stat(source, &status) == 0;
    if (!exists && errno != ENOENT)
        return fail_errno(error, "%s", source);
    if (exists && !S_ISDIR(status.st_mode))
        return visitor->visit(visitor->context, source, strlen(source), &status, error);

    size_t typed = exists ? strlen(source) : pattern_root_size(source);
    char *folder = typed > 0 ? xstrndup(source, typed) : xstrdup(".");
    char *root = join(folder, "");
    struct walk walk = {.glob = source + typed, .root_size = strlen(root), .visitor = *visitor};
    bool ok = access(root, F_OK) != 0 ||
              ((visitor->is_lenient || check_not_inside_a_table(root, error)) &&
               walk_folder(&walk, root, 0, error));
    free(folder);
    free(root);
    return ok;
}
