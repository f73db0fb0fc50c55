/* Limits that all peers obey. docs/protocol.md lists them for users. */
#pragma once

enum {
    PROTOCOL_VERSION = 2,
    /* What a client sends and gets has only been added to since. A worker must be of the latest. */
    CLIENT_PROTOCOL_VERSION_MIN = 1,

    KIB = 1 << 10,
    MIB = 1 << 20,

    FRAME_BYTES_MAX = 2 * MIB,
    /* A frame takes no further message once it is this large. */
    FRAME_BYTES_FULL = 64 * KIB,
    CHUNK_BYTES_MAX = MIB,
    /* JSON: specs, arguments of built-ins, reports, notes, events and replies. */
    DOCUMENT_BYTES_MAX = 512 * KIB,
    NAME_BYTES_MAX = 255,

    /* A result this small rides on messages, and the scheduler keeps it. */
    INLINE_BYTES_MAX = KIB,
    /* A result this small may stay in a daemon's memory. Larger ones are files in scratch. */
    RESIDENT_BYTES_MAX = 64 * KIB,
    ARGUMENT_BYTES_MAX = 256 * KIB,
    TASK_INPUTS_MAX = 1 << 16,
    GANG_SIZE_MAX = 1024,
    RESOURCES_MAX = 16,
    PARCELS_PER_RUN_MAX = 1 << 24,

    /* libcopse waits rather than have more tasks unfinished, or more bytes in their arguments. */
    WINDOW_TASKS = 1 << 20,
    WINDOW_BYTES = 64 * MIB,

    /* Daemons look at their peers, and the scheduler pings them, this often. */
    TICK_MS = 250,
    /* A socket that would take no more is tried again after this long. */
    SEND_RETRY_MS = 5,
};
