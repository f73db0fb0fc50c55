#include "proto/outbox.h"

#include "common/alloc.h"

#include <zmq.h>

struct frame {
    struct link link;
    struct buffer bytes;
};

void outbox_add(struct outbox *outbox, const struct message *message) {
    struct frame *frame = LIST_ITEM(outbox->frames.last, struct frame, link);
    if (frame == NULL || frame->bytes.size >= FRAME_BYTES_FULL) {
        frame = NEW(struct frame);
        buffer_reserve(&frame->bytes, 128);
        list_append(&outbox->frames, &frame->link);
    }
    size_t before = frame->bytes.size;
    message_encode(message, &frame->bytes);
    outbox->size += frame->bytes.size - before;
}

static void drop(struct outbox *outbox, struct frame *frame) {
    list_remove(&outbox->frames, &frame->link);
    outbox->size -= frame->bytes.size;
    buffer_free(&frame->bytes);
    free(frame);
}

static bool send_part(void *socket, struct bytes part, int flags) {
    int sent;
    do
        sent = zmq_send(socket, part.data, part.size, ZMQ_DONTWAIT | flags);
    while (sent < 0 && errno == EINTR);
    return sent >= 0;
}

int outbox_send(struct outbox *outbox, void *socket, struct bytes route) {
    list_each (frame, &outbox->frames, struct frame, link) {
        if ((route.size > 0 && !send_part(socket, route, ZMQ_SNDMORE)) ||
            !send_part(socket, buffer_bytes(&frame->bytes), 0))
            return errno == EAGAIN ? EAGAIN : EHOSTUNREACH;
        drop(outbox, frame);
    }
    return 0;
}

void outbox_clear(struct outbox *outbox) {
    list_each (frame, &outbox->frames, struct frame, link)
        drop(outbox, frame);
}
