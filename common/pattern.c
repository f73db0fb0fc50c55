#include "common/pattern.h"

#include "common/array.h"
#include "common/text.h"

#include <fnmatch.h>

size_t pattern_root_size(const char *source) {
    size_t size = strcspn(source, "*?[");
    if (source[size] == '\0')
        return size;
    while (size > 0 && source[size - 1] != '/')
        size--;
    return size;
}

/* As in Spark, a partition folder such as _day=1 is not hidden. */
static bool is_hidden(const char *name) {
    return name[0] == '.' || (name[0] == '_' && strchr(name, '=') == NULL);
}

struct names {
    ARRAY(char *) parts;
    char *text;
};

static struct names split_names(const char *path) {
    struct names names = {.text = xstrdup(path)};
    char *rest = names.text;
    for (char *part; (part = strsep(&rest, "/")) != NULL;)
        if (*part != '\0')
            array_push(&names.parts, part);
    return names;
}

static void names_free(struct names *names) {
    array_free(&names->parts);
    free(names->text);
}

static bool is_any_depth(const struct names *glob, size_t index) {
    return index == glob->parts.count || strcmp(glob->parts.items[index], "**") == 0;
}

static void skip_empty_depths(const struct names *glob, bool *reached) {
    for (size_t i = 0; i < glob->parts.count; i++)
        reached[i + 1] |= reached[i] && is_any_depth(glob, i);
}

/* Follows every way through the glob at once, so that several `**` cost no more than one. */
static bool walk(const char *glob_text, const char *path_text, bool must_finish) {
    struct names glob = split_names(glob_text), path = split_names(path_text);
    size_t end = glob.parts.count;
    bool *reached = xcalloc(end + 2, sizeof(bool));
    reached[0] = true;
    skip_empty_depths(&glob, reached);
    array_each (name, &path.parts) {
        for (size_t i = end + 1; i-- > 0;) {
            if (!reached[i])
                continue;
            bool stays = is_any_depth(&glob, i);
            reached[i] = stays && !is_hidden(*name);
            if (!stays && (!is_hidden(*name) || strchr("_.", glob.parts.items[i][0]) != NULL))
                reached[i + 1] |= fnmatch(glob.parts.items[i], *name, 0) == 0;
        }
        skip_empty_depths(&glob, reached);
    }
    bool found = must_finish ? reached[end] : memchr(reached, true, end + 1) != NULL;
    free(reached);
    names_free(&glob);
    names_free(&path);
    return found;
}

bool pattern_matches(const char *glob, const char *path) {
    return !text_ends_with(path, "_$folder$") && walk(glob, path, true);
}

bool pattern_may_match_below(const char *glob, const char *folder) {
    return walk(glob, folder, false);
}

static bool has_folder(const char *path, const char *name) {
    for (const char *at = strstr(path, name); at != NULL; at = strstr(at + 1, name))
        if ((at == path || at[-1] == '/') && strchr("/", at[strlen(name)]) != NULL)
            return true;
    return false;
}

bool pattern_check_not_a_table(const char *path, struct error *error) {
    if (has_folder(path, ".hoodie"))
        return fail(error,
                    "this is a Hudi table, whose files also hold deleted and replaced rows; "
                    "export a snapshot as plain Parquet, or name the current files in a manifest");
    const char *format = NULL;
    if (has_folder(path, "_delta_log"))
        format = "a Delta Lake";
    else if (has_folder(path, "metadata") && strstr(path, ".metadata.json") != NULL)
        format = "an Iceberg";
    return format == NULL ||
           fail(error,
                "this is %s table, whose files also hold deleted and replaced rows; name the table "
                "itself, and choose rows with --where",
                format);
}
