#include "proto/user_code.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* What sealed code starts with. The rest is libsodium's secretbox. */
static const char format[] = "copse-code-1";
/* A key seals only the code that it was derived from, so it needs no nonce of its own. */
static const uint8_t nonce[crypto_secretbox_NONCEBYTES];

const char *code_function_name(const char *value) {
    const char *colon = strrchr(value, ':');
    return colon != NULL && colon > value && colon[1] != '\0' ? colon + 1 : NULL;
}

struct code_key code_seal(const struct key *cluster_key, struct bytes code, struct buffer *out) {
    uint8_t hash_key[crypto_generichash_KEYBYTES], box_key[crypto_secretbox_KEYBYTES];
    if (sodium_init() < 0)
        abort();
    crypto_kdf_derive_from_key(hash_key, sizeof(hash_key), 1, "usercode", cluster_key->secret_half);
    crypto_generichash(box_key, sizeof(box_key), code.data, code.size, hash_key, sizeof(hash_key));
    buffer_append(out, format, sizeof(format));
    crypto_secretbox_easy(buffer_reserve(out, crypto_secretbox_MACBYTES + code.size), code.data,
                          code.size, nonce, box_key);
    out->size += crypto_secretbox_MACBYTES + code.size;
    struct code_key key;
    sodium_bin2hex(key.text, sizeof(key.text), box_key, sizeof(box_key));
    return key;
}

bool code_unseal(const char *key, struct bytes sealed, struct buffer *out, struct error *error) {
    uint8_t box_key[crypto_secretbox_KEYBYTES] = {0};
    size_t overhead = sizeof(format) + crypto_secretbox_MACBYTES;
    bool opens =
        key != NULL && sodium_init() >= 0 && sealed.size >= overhead &&
        memcmp(sealed.data, format, sizeof(format)) == 0 &&
        sodium_hex2bin(box_key, sizeof(box_key), key, strlen(key), NULL, NULL, NULL) == 0 &&
        crypto_secretbox_open_easy(buffer_reserve(out, sealed.size), sealed.data + sizeof(format),
                                   sealed.size - sizeof(format), nonce, box_key) == 0;
    out->size += opens ? sealed.size - overhead : 0;
    return opens || fail(error, "its code is damaged, or did not come with the job");
}
