#include "scheduler/journal/seal.h"

#include "common/alloc.h"

#include <sodium.h>

enum {
    NONCE_BYTES = crypto_secretbox_NONCEBYTES,
    OVERHEAD_BYTES = NONCE_BYTES + crypto_secretbox_MACBYTES
};

static void derive(const struct key *key, uint8_t out[crypto_secretbox_KEYBYTES]) {
    if (sodium_init() < 0)
        abort();
    crypto_kdf_derive_from_key(out, crypto_secretbox_KEYBYTES, 1, "journal.", key->secret_half);
}

void seal_json(const struct key *key, const json_t *json, struct buffer *out) {
    uint8_t box_key[crypto_secretbox_KEYBYTES];
    derive(key, box_key);
    struct buffer text = {0};
    json_write(&text, json);
    uint8_t *nonce = buffer_reserve(out, OVERHEAD_BYTES + text.size);
    randombytes_buf(nonce, NONCE_BYTES);
    crypto_secretbox_easy(nonce + NONCE_BYTES, (uint8_t *)buffer_text(&text), text.size, nonce,
                          box_key);
    out->size += OVERHEAD_BYTES + text.size;
    buffer_free(&text);
}

json_t *unseal_json(const struct key *key, struct bytes sealed) {
    if (sealed.size < OVERHEAD_BYTES)
        return NULL;
    uint8_t box_key[crypto_secretbox_KEYBYTES], *text = xmalloc(sealed.size);
    derive(key, box_key);
    struct error ignored;
    bool opens = crypto_secretbox_open_easy(text, sealed.data + NONCE_BYTES,
                                            sealed.size - NONCE_BYTES, sealed.data, box_key) == 0;
    json_t *json =
        opens ? json_from_bytes((struct bytes){text, sealed.size - OVERHEAD_BYTES}, &ignored)
              : NULL;
    free(text);
    return json;
}
