#include "worker/store/manifest.h"

#include "common/text.h"
#include "common/url.h"
#include "worker/store/remote.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MANIFEST_BYTES_MAX (256 << 20)

/* The next line that says something, without the space around it, or NULL. */
static char *next_line(char **text, size_t *number) {
    for (char *line; (line = strsep(text, "\n")) != NULL;) {
        line += (*number)++ == 0 && text_starts_with(line, "\xef\xbb\xbf") ? 3 : 0;
        line += strspn(line, " \t\r");
        for (size_t size = strlen(line); size > 0 && strchr(" \t\r", line[size - 1]) != NULL;)
            line[--size] = '\0';
        if (*line != '\0' && *line != '#')
            return line;
    }
    return NULL;
}

bool is_manifest(const char *source) {
    static const char suffix[] = ".manifest";
    const char *end = url_query(source);
    if (end - source >= (long)strlen(suffix) && text_starts_with(end - strlen(suffix), suffix))
        return true;
    struct stat status;
    int fd = -1;
    if (path_is_url(source) || stat(source, &status) != 0 || !S_ISREG(status.st_mode) ||
        (fd = open(source, O_RDONLY | O_CLOEXEC)) < 0)
        return false;
    char head[8192] = {0}, *text = head;
    size_t number = 0;
    const char *line = read(fd, head, sizeof(head) - 1) > 0 ? next_line(&text, &number) : NULL;
    close(fd);
    /* A table whose first column holds URLs must not be fetched. */
    return line != NULL && path_is_url(line) && strpbrk(line, ",;|\t") == NULL;
}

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
    const char *query = url_query(source), *slash = memrchr(source, '/', (size_t)(query - source));
    int folder_size = *name == '/' || slash == NULL ? 0 : (int)(slash + 1 - source);
    char *path = xasprintf("%.*s%s%s", folder_size, source, name, query);
    if (path_is_url(path))
        return add_url(path, line, out, error);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(error, ERROR_FAILED, "%s is not a file", path);
        free(path);
        return false;
    }
    array_push(&out->entries, (struct store_entry){path, xstrdup(""), (uint64_t)status.st_size,
                                                   (size_t)folder_size});
    return true;
}

bool manifest_list(const char *source, struct store_listing *out, struct error *error) {
    struct buffer contents = {0};
    bool ok = store_get(source, MANIFEST_BYTES_MAX, &contents, error);
    char *text = buffer_text(&contents);
    size_t number = 0;
    for (char *line; ok && (line = next_line(&text, &number)) != NULL;)
        ok = add_line(source, line, out, error) ||
             fail_in(error, "manifest %s, line %zu", url_shown(source).text, number);
    buffer_free(&contents);
    return ok;
}
