/* The messages between clients, scheduler, workers and executors. docs/protocol.md says who sends
 * which, and when. Numbers are all 64 bits wide; message.c has each field's range. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "proto/limits.h"

/* `hello` and `refuse` never change, so that any two versions can tell each other apart. */
struct msg_hello {
    uint64_t version;
};
struct msg_refuse {
    uint64_t code;
    struct bytes text;
};
struct msg_welcome {
    uint64_t identity;    /* changes when a scheduler has forgotten its jobs */
    uint64_t patience_ms; /* how long to try again after losing it */
};
struct msg_drain {
    uint64_t grace_ms; /* after which the worker leaves whatever happens */
};
struct msg_ping {
    uint64_t tick;
};
struct msg_join {
    struct bytes name, address;
    uint64_t threads, memory_bytes, gpus;
    struct bytes resources;
    uint64_t cpus_id;         /* equal among workers that should share their threads; 0 if not to */
    uint64_t idle_timeout_ms; /* after which it is to be dismissed; 0 for never */
};
struct msg_pulse {
    uint64_t memory_bytes, stored_bytes;
    uint64_t millicores, scratch_bytes, scratch_free_bytes;
    uint64_t received_per_second, sent_per_second; /* bytes, by its machine or container */
    uint64_t gpus_used;
    uint64_t rank_awake_permille; /* of the time, its rank was not waiting; 0 if it has none */
};

struct msg_submit {
    uint64_t task;
    struct bytes function; /* empty for a barrier */
    uint64_t plugin;
    struct bytes argument;
    struct bytes inputs; /* task ids, 8 bytes each, little-endian */
    int64_t priority;
    uint64_t retries, timeout_ms, threads, memory_bytes, gpus;
    struct bytes resources, worker;
    uint64_t gang_size; /* the members are `task` and the ids after it; 0 for no gang */
};
struct msg_upload {
    uint64_t task, size;
};
struct msg_cancel {
    uint64_t task;
};
struct msg_release {
    uint64_t task, count;
};
struct msg_finished {
    uint64_t task, code;
    uint64_t size;
    struct bytes
        bytes; /* the result or the error's text, if `size` bytes long; else ask with get */
};
struct msg_request {
    uint64_t tag;
    struct bytes json;
};
struct msg_reply {
    uint64_t tag, code;
    uint64_t more;     /* the text goes on in another reply */
    struct bytes text; /* JSON, or the error's text */
};

struct msg_input {
    uint64_t blob; /* 0: `bytes` is the value */
    uint64_t size;
    struct bytes bytes;
    struct bytes place; /* to a worker, the holder's address (none: the scheduler); to an executor,
                           the file */
};
struct msg_run {
    uint64_t run, owner;
    struct bytes function;
    uint64_t plugin, plugin_size;
    struct bytes argument;
    uint64_t threads, gpus, timeout_ms;
    uint64_t patience_ms;     /* not 0: there is no free thread yet; hand it back after this long */
    uint64_t brief;           /* it may queue inside a busy executor */
    uint64_t rank, gang_size; /* both are 0 outside a gang */
    /* For a client's gang, the members' hosts, joined by commas. For a job's, only the address of
     * the next rank's worker, if there are several ranks. */
    struct bytes hosts;
    uint64_t resident_max; /* to an executor: a larger result goes to a file */
};
struct msg_stop {
    uint64_t run;
};
struct msg_tell {
    uint64_t run;
    struct bytes json;
};
struct msg_free {
    uint64_t blob;
};
struct msg_drop {
    uint64_t owner;
    uint64_t only_ranks; /* their processes, which hold matrices; files and results stay */
};
struct msg_done {
    uint64_t run, size;
    struct bytes bytes, report;
    uint64_t duration_us, peak_bytes;
};
struct msg_failed {
    uint64_t run, code;
    struct bytes text;
    uint64_t missing_blob; /* an input that could not be fetched */
    uint64_t scratch_is_full;
};
struct msg_returned {
    uint64_t run;
};
struct msg_note {
    uint64_t run;
    struct bytes json;
    uint64_t blob, size;
};

struct msg_get {
    uint64_t tag, blob, offset;
    uint64_t via; /* the client that the scheduler asks for */
};
struct msg_chunk {
    uint64_t tag, via, code;
    uint64_t blob, size, crc;
    struct bytes bytes; /* or the error's text */
};

/* Only between a worker and its executors. A parcel is a file that a run offers under a number, and
 * that another worker fetches without the scheduler. */
struct msg_offer {
    uint64_t number, size;
    struct bytes path;
    uint64_t is_lent; /* the file stays the job's, and the offer cannot be withdrawn */
};
struct msg_fetch {
    uint64_t run, number;
    struct bytes address; /* of the worker that offers it */
};
struct msg_fetched {
    uint64_t code, size;
    struct bytes text; /* the file, or the error's text */
};
struct msg_withdraw {
    uint64_t run; /* that asks */
};

/* The order gives each its number on the wire. */
#define MESSAGES(X)                                                                                \
    X(HELLO, hello)                                                                                \
    X(REFUSE, refuse)                                                                              \
    X(WELCOME, welcome)                                                                            \
    X(PING, ping)                                                                                  \
    X(JOIN, join)                                                                                  \
    X(PULSE, pulse)                                                                                \
    X(SUBMIT, submit)                                                                              \
    X(UPLOAD, upload)                                                                              \
    X(CANCEL, cancel)                                                                              \
    X(RELEASE, release)                                                                            \
    X(FINISHED, finished)                                                                          \
    X(REQUEST, request)                                                                            \
    X(REPLY, reply)                                                                                \
    X(INPUT, input)                                                                                \
    X(RUN, run)                                                                                    \
    X(STOP, stop)                                                                                  \
    X(TELL, tell)                                                                                  \
    X(FREE, free)                                                                                  \
    X(DROP, drop)                                                                                  \
    X(DONE, done)                                                                                  \
    X(FAILED, failed)                                                                              \
    X(RETURNED, returned)                                                                          \
    X(NOTE, note)                                                                                  \
    X(GET, get)                                                                                    \
    X(CHUNK, chunk)                                                                                \
    X(DRAIN, drain) X(OFFER, offer) X(FETCH, fetch) X(FETCHED, fetched) X(WITHDRAW, withdraw)

#define MESSAGE_KIND(KIND, name) MSG_##KIND,
enum message_kind { MESSAGES(MESSAGE_KIND) MSG_KIND_COUNT };

#define MESSAGE_MEMBER(KIND, name) struct msg_##name name;
struct message {
    enum message_kind kind;
    union {
        MESSAGES(MESSAGE_MEMBER)
    };
};

/* Owners below this are jobs, and the others clients. */
#define OWNER_FIRST_CLIENT ((uint64_t)1 << 40)
/* Jobs from this on are the scheduler's own, and are shown to nobody. */
#define OWNER_FIRST_UNLISTED ((uint64_t)1 << 39)
/* Marks the ids that a worker gives to attachments of notes. */
#define BLOB_ATTACHMENT ((uint64_t)1 << 62)
/* Marks the ids of parcels, whose other bits are the run and the number. */
#define BLOB_PARCEL ((uint64_t)1 << 61)

const char *message_name(enum message_kind kind);
void message_encode(const struct message *message, struct buffer *out);
/* Takes one message off the front of `frame`. Its bytes point into the frame. */
bool message_decode(struct bytes *frame, struct message *out, struct error *error);
