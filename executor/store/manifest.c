#include "executor/store/manifest.h"

#include "common/manifest_text.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/store/remote.h"

#include <sys/stat.h>

static bool add_url(char *url, const char *size_text, struct store_listing *out,
                    struct error *error) {
    const char *host = strstr(url, "://") + 3;
    int64_t size = GUESSED_SIZE;
    bool ok = size_text == NULL || (text_to_integer(size_text, &size) && size >= 0) ||
              fail(error, "what follows the tab is not a size in bytes");
    array_push(&out->entries, (struct store_entry){url, xstrdup(""), (uint64_t)size,
                                                   (size_t)(host - url) + strcspn(host, "/?"),
                                                   .whole_only = size_text == NULL});
    return ok;
}

static bool add_line(const char *source, char *line, struct store_listing *out,
                     struct error *error) {
    const char *name = strsep(&line, "\t");
    if (!utf8_is_valid(bytes_of_text(name)))
        return fail(error, "it is not UTF-8");
    if (path_is_url(name))
        return add_url(xstrdup(name), line, out, error);
    if (*name == '/' && path_is_url(source))
        return fail(error, "a manifest behind a URL cannot name a local file");
    size_t folder_size;
    char *path = manifest_locate(source, name, &folder_size);
    if (path_is_url(path))
        return add_url(path, line, out, error);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(error, ERROR_FAILED, "%s is not a file", path);
        free(path);
        return false;
    }
    array_push(&out->entries,
               (struct store_entry){path, xstrdup(""), (uint64_t)status.st_size, folder_size,
                                    .is_in_manifest = true, .file = file_id_of(&status)});
    return true;
}

bool manifest_list(const char *source, struct store_listing *out, struct error *error) {
    struct buffer contents = {0};
    bool ok = store_get(source, MANIFEST_BYTES_MAX, &contents, error);
    char *text = buffer_text(&contents);
    size_t number = 0;
    for (char *line; ok && (line = manifest_next_line(&text, &number)) != NULL;)
        ok = add_line(source, line, out, error) ||
             fail_in(error, "manifest %s, line %zu", url_shown(source).text, number);
    buffer_free(&contents);
    return ok;
}
