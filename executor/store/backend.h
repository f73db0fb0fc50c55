/* What the local disk and the remote stores each provide to store.c. */
#pragma once

#include "common/pattern.h"
#include "executor/store/store.h"

/* Each backend's file and writer start with these. */
struct store_file {
    const struct store_backend *backend;
    uint64_t size;
};
struct store_writer {
    const struct store_backend *backend;
};

struct store_backend {
    /* Appends what it finds in any order. Finding nothing is no error here. */
    bool (*list)(const char *source, struct store_listing *out, struct error *error);
    bool (*open)(const struct store_entry *entry, struct store_file **out, struct error *error);
    bool (*read)(struct store_file *file, uint64_t offset, size_t size, void *out,
                 struct error *error);
    void (*close)(struct store_file *file);
    bool (*writer_open)(const char *path, struct store_writer **out, struct error *error);
    bool (*write)(struct store_writer *writer, const void *data, size_t size, struct error *error);
    bool (*commit)(struct store_writer *writer, struct error *error);
    void (*writer_close)(struct store_writer *writer);
};

extern const struct store_backend local_backend, remote_backend;

/* Sets errno, to 0 at the end of the file, and returns false on failure. */
bool fd_read_at(int fd, uint64_t offset, size_t size, void *out);
