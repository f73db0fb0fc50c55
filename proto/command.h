/* The function behind `copse run`.
 *
 * Its argument is texts that each end in a zero byte: the time limit in milliseconds (0 for none),
 * the working folder, the program and its arguments. Its result is records, each a stream's byte,
 * a 32-bit little-endian size and that many bytes. The last is the verdict: empty for success, or
 * else what went wrong. A program that fails is thus a task that succeeds, with its output kept. */
#pragma once

#define COMMAND_FUNCTION "command"

enum command_stream { COMMAND_VERDICT, COMMAND_STDOUT, COMMAND_STDERR };

enum {
    COMMAND_HEADER_BYTES = 5,
    /* Output past this is dropped, and the verdict says so. */
    COMMAND_OUTPUT_BYTES_MAX = 1 << 30,
};
