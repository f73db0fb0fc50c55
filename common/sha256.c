#include "common/sha256.h"

#include <sodium.h>

struct sha256_text sha256_of(struct bytes bytes) {
    unsigned char hash[crypto_hash_sha256_BYTES];
    struct sha256_text out;
    crypto_hash_sha256(hash, bytes.data, bytes.size);
    sodium_bin2hex(out.text, sizeof(out.text), hash, sizeof(hash));
    return out;
}
