/* A job's own objective and metric. Each is an option whose value is FILE:NAME, and whose upload is
 * the code: a shared object, or a Python function as python/copse/_wire.py packs it.
 *
 * The client seals the code, and puts the key in the spec. So the scheduler keeps the code as it
 * does any upload, and its journal has the key only encrypted, like the other secrets of a spec. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "proto/key.h"

/* In place of FILE, for a function that the Python package has sent. */
#define PYTHON_CODE_FILE "python"

/* The NAME in the option's value, or NULL. */
const char *code_function_name(const char *value);

struct code_key {
    char text[65];
};

/* The same code gets the same bytes and key on one cluster, so --job-key can tell it from other
 * code. */
struct code_key code_seal(const struct key *cluster_key, struct bytes code, struct buffer *out);
/* `key` may be NULL, and then it fails. */
bool code_unseal(const char *key, struct bytes sealed, struct buffer *out, struct error *error);
