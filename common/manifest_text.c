#include "common/manifest_text.h"

#include "common/alloc.h"
#include "common/text.h"
#include "common/url.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *manifest_next_line(char **text, size_t *number) {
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
    const char *line =
        read(fd, head, sizeof(head) - 1) > 0 ? manifest_next_line(&text, &number) : NULL;
    close(fd);
    /* A table whose first column holds URLs must not be fetched. */
    return line != NULL && path_is_url(line) && strpbrk(line, ",;|\t") == NULL;
}

char *manifest_locate(const char *manifest, const char *name, size_t *folder_size) {
    const char *query = url_query(manifest),
               *slash = memrchr(manifest, '/', (size_t)(query - manifest));
    *folder_size = *name == '/' || slash == NULL ? 0 : (size_t)(slash + 1 - manifest);
    return xasprintf("%.*s%s%s", (int)*folder_size, manifest, name, query);
}
