#include "scheduler/web/access.h"

#include "common/files.h"
#include "proto/address.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

enum { TOKEN_BYTES_MIN = 16, TOKEN_BYTES_MAX = 512 };

static bool take_token(struct buffer *text, struct access *access, struct error *error) {
    while (text->size > 0 && isspace(text->data[text->size - 1]))
        text->size--;
    size_t printable = 0;
    while (printable < text->size && isgraph(text->data[printable]))
        printable++;
    if (printable < text->size || printable < TOKEN_BYTES_MIN || printable > TOKEN_BYTES_MAX)
        return fail(error,
                    "the file must hold one word of %d to %d ASCII characters, such as "
                    "`openssl rand -hex 16` prints",
                    TOKEN_BYTES_MIN, TOKEN_BYTES_MAX);
    crypto_hash_sha256(access->token_hash, text->data, text->size);
    return access->has_token = true;
}

bool access_load(const char *token_file, struct access *access, struct error *error) {
    const char *path = token_file ? token_file : getenv("COPSE_HTTP_TOKEN_FILE");
    *access = (struct access){0};
    if (token_file == NULL && (path == NULL || *path == '\0'))
        return true;
    struct buffer text = {0};
    bool ok = file_read(path, 1 << 16, &text, error) && take_token(&text, access, error);
    buffer_free(&text);
    return ok || fail_usage(error, "%s: %s", token_file ? "--http-token" : "COPSE_HTTP_TOKEN_FILE",
                            error->message);
}

/* Hashes are compared, so that the time taken says nothing of the token or its length. */
static bool is_token(const struct access *access, const void *text, size_t size) {
    unsigned char hash[sizeof(access->token_hash)];
    crypto_hash_sha256(hash, text, size);
    return sodium_memcmp(hash, access->token_hash, sizeof(hash)) == 0;
}

/* What follows the scheme, or NULL if the header has another. */
static const char *credentials(const char *authorization, const char *scheme) {
    size_t size = strlen(scheme);
    if (authorization == NULL || strncasecmp(authorization, scheme, size) != 0)
        return NULL;
    return authorization + size + strspn(authorization + size, " ");
}

bool access_grants(const struct access *access, const char *authorization) {
    const char *bearer = credentials(authorization, "Bearer "),
               *basic = credentials(authorization, "Basic ");
    unsigned char pair[2 * TOKEN_BYTES_MAX];
    size_t size;
    if (bearer != NULL)
        return is_token(access, bearer, strlen(bearer));
    if (basic == NULL || sodium_base642bin(pair, sizeof(pair), basic, strlen(basic), NULL, &size,
                                           NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return false;
    const unsigned char *colon = memchr(pair, ':', size);
    return colon != NULL && is_token(access, colon + 1, (size_t)(pair + size - colon - 1));
}

bool host_header_is_loopback(const char *header) {
    struct address address = {0};
    struct error ignored;
    return header != NULL && address_parse(header, &address, &ignored) &&
           host_is_loopback(address.host);
}
