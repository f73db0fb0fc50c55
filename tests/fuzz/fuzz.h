/* A fuzz target. `make fuzz` runs each under libFuzzer; `make test` replays its corpus. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition)                                                                          \
    ((condition) ? (void)0 : (fputs("not so: " #condition "\n", stderr), abort()))
