#include "common/url.h"

#include "common/alloc.h"
#include "common/buffer.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool path_is_url(const char *path) {
    size_t scheme = strspn(path, LETTERS "0123456789+");
    return scheme > 0 && strncmp(path + scheme, "://", 3) == 0;
}

bool url_is_http(const char *path) {
    return path_is_url(path) && strncasecmp(path, "http", 4) == 0;
}

bool url_is_azure(const char *path) {
    return path_is_url(path) &&
           (strncasecmp(path, "az:", 3) == 0 || strncasecmp(path, "abfs", 4) == 0 ||
            strncasecmp(path, "wasb", 4) == 0);
}

const char *url_query(const char *path) {
    const char *end = path + strlen(path);
    if (!path_is_url(path))
        return end;
    if (url_is_http(path))
        return path + strcspn(path, "?#");
    /* Only Azure has signed queries, and each holds a signature. */
    if (!url_is_azure(path) || strstr(path, "sig=") == NULL)
        return end;
    for (const char *mark = strchr(path, '?'); mark != NULL; mark = strchr(mark + 1, '?')) {
        size_t name = strspn(mark + 1, LETTERS);
        if (name > 0 && mark[1 + name] == '=')
            return mark;
    }
    return end;
}

static void append_without_secrets(struct buffer *out, const char *url) {
    const char *authority = strstr(url, "://") + 3;
    const char *query = url_query(url);
    /* A secret key may hold a slash, so look past slashes if a colon announces a password. */
    const char *colon = authority + strcspn(authority, ":/?");
    bool is_port = *colon == ':' && strchr("/?", colon[1 + strspn(colon + 1, "0123456789")]);
    const char *limit = *colon == ':' && !is_port ? query : authority + strcspn(authority, "/?");
    const char *at = memrchr(authority, '@', (size_t)(limit - authority));
    /* There, a name alone before the @ is the container. */
    if (url_is_azure(url) && at != NULL && colon > at)
        at = NULL;
    buffer_append(out, url, (size_t)(authority - url));
    if (at != NULL)
        buffer_printf(out, "***");
    const char *rest = at != NULL ? at : authority;
    buffer_append(out, rest, (size_t)(query - rest));
    if (*query != '\0')
        buffer_printf(out, "?***");
}

/* At most three bytes back, even if the text is not UTF-8. */
static size_t character_start(const struct buffer *text, size_t offset) {
    for (int steps = 0; steps < 3 && (text->data[offset] & 0xc0) == 0x80; steps++)
        offset--;
    return offset;
}

struct shown_url url_shown(const char *path) {
    struct buffer text = {0};
    if (path_is_url(path))
        append_without_secrets(&text, path);
    else
        buffer_append(&text, path, strlen(path));

    struct shown_url shown = {0};
    const size_t kept = sizeof(shown.text) / 2 - 8;
    if (text.size < sizeof(shown.text)) {
        memcpy(shown.text, buffer_text(&text), text.size);
    } else {
        size_t head = character_start(&text, kept), tail = character_start(&text, text.size - kept);
        char *end = mempcpy(mempcpy(shown.text, text.data, head), "...", 3);
        memcpy(end, text.data + tail, text.size - tail);
    }
    buffer_free(&text);
    return shown;
}

char *url_without_query(const char *path) {
    return xstrndup(path, (size_t)(url_query(path) - path));
}

void url_append_escaped(struct buffer *out, const char *text, const char *kept) {
    for (; *text != '\0'; text++) {
        unsigned char byte = (unsigned char)*text;
        if (isalnum(byte) || strchr("-._~", byte) != NULL || strchr(kept, byte) != NULL)
            buffer_append(out, text, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}
