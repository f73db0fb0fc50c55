#include "proto/blobs.h"

#include "common/alloc.h"
#include "common/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

static struct blob *blob_new(struct blob_store *store, uint64_t id, uint64_t size) {
    struct blob *blob = NEW(struct blob);
    *blob = (struct blob){.id = id, .size = size, .whole = true, .references = 1, .store = store};
    return blob;
}

struct blob *blob_from_memory(struct blob_store *store, uint64_t id, struct bytes bytes) {
    struct blob *blob = blob_new(store, id, bytes.size);
    blob->memory = xmemdup(bytes.data, bytes.size);
    store->memory_bytes += bytes.size;
    return blob;
}

struct blob *blob_from_file(struct blob_store *store, uint64_t id, const char *path,
                            uint64_t size) {
    struct blob *blob = blob_new(store, id, size);
    blob->path = xstrdup(path);
    store->file_bytes += size;
    return blob;
}

struct blob *blob_borrow_file(struct blob_store *store, uint64_t id, const char *path,
                              uint64_t size) {
    struct blob *blob = blob_new(store, id, size);
    blob->path = xstrdup(path);
    blob->is_borrowed = true;
    return blob;
}

struct blob *blob_retain(struct blob *blob) {
    blob->references++;
    return blob;
}

void blob_release(struct blob *blob) {
    if (blob == NULL || --blob->references > 0)
        return;
    if (blob->is_borrowed) {
        free(blob->path);
        free(blob);
        return;
    }
    *(blob->path ? &blob->store->file_bytes : &blob->store->memory_bytes) -= blob->size;
    if (blob->saved_path != NULL && !blob->store->leaves_saved_files)
        remove_later(blob->store->loop, blob->saved_path);
    if (blob->path != NULL && blob->path != blob->saved_path) {
        remove_later(blob->store->loop, blob->path);
        free(blob->path);
    }
    free(blob->saved_path);
    free(blob->memory);
    free(blob);
}

static void remove_now(uv_work_t *work) {
    path_remove_all(work->data);
}

static void after_removal(uv_work_t *work, int status) {
    (void)status;
    free(work->data);
    free(work);
}

void remove_later(struct loop *loop, const char *path) {
    uv_work_t *work = NEW(uv_work_t);
    work->data = xstrdup(path);
    uv_queue_work(&loop->uv, work, remove_now, after_removal);
}

static uint64_t checksum(struct bytes bytes) {
    return crc32_z(0, bytes.data, bytes.size);
}

struct message chunk_message(const struct msg_get *get, uint64_t size, struct bytes bytes) {
    return (struct message){MSG_CHUNK, .chunk = {get->tag, get->via, ERROR_NONE, get->blob, size,
                                                 checksum(bytes), bytes}};
}

struct message chunk_refusal(const struct msg_get *get, enum error_code code, const char *text) {
    return (struct message){MSG_CHUNK,
                            .chunk = {get->tag, get->via, code, .bytes = bytes_of_text(text)}};
}

bool chunk_is_intact(const struct msg_chunk *chunk) {
    return chunk->crc == checksum(chunk->bytes);
}

struct file_read {
    uv_work_t work;
    struct blob *blob;
    uint64_t route;
    struct msg_get get;
    struct message answer;
    size_t size;
    uint8_t data[];
};

static void read_chunk(uv_work_t *work) {
    struct file_read *read = work->data;
    int fd = open(read->blob->path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 &&
        pread(fd, read->data, read->size, (off_t)read->get.offset) == (ssize_t)read->size)
        read->answer =
            chunk_message(&read->get, read->blob->size, (struct bytes){read->data, read->size});
    else
        read->answer = chunk_refusal(&read->get, ERROR_FAILED,
                                     "its file cannot be read, or has been cut short");
    if (fd >= 0)
        close(fd);
}

static void send_chunk(uv_work_t *work, int status) {
    (void)status;
    struct file_read *read = work->data;
    struct blob_store *store = read->blob->store;
    store->hooks->send(store->context, read->route, &read->answer);
    blob_release(read->blob);
    free(read);
}

void blob_serve(struct blob_store *store, struct blob *blob, uint64_t route,
                const struct msg_get *get) {
    struct message answer = chunk_refusal(get, ERROR_UNAVAILABLE, "it is no longer there");
    if (blob != NULL && blob->whole && get->offset <= blob->size) {
        size_t size = MIN(blob->size - get->offset, CHUNK_BYTES_MAX);
        if (blob->path != NULL) {
            struct file_read *read = xmalloc(sizeof(*read) + size);
            *read =
                (struct file_read){{.data = read}, blob_retain(blob), route, *get, .size = size};
            uv_queue_work(&store->loop->uv, &read->work, read_chunk, send_chunk);
            return;
        }
        answer = chunk_message(get, blob->size, (struct bytes){blob->memory + get->offset, size});
    }
    store->hooks->send(store->context, route, &answer);
}
