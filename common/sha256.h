/* By which a model's file is found again. Programs that use it link libsodium. */
#pragma once

#include "common/buffer.h"

struct sha256_text {
    char text[65];
};
/* In lower-case hexadecimal, as sha256sum prints it. */
struct sha256_text sha256_of(struct bytes bytes);
