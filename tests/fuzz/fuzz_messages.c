/* Whatever decodes as a message encodes to bytes that decode to the same. */
#include "proto/channel.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(const struct message *message) {
    struct buffer first = {0}, second = {0};
    struct message again;
    channel_encode(message, &first);
    struct bytes unread = buffer_bytes(&first);
    INSIST(channel_decode(&unread, &again) == CHANNEL_MESSAGE && unread.size == 0);
    channel_encode(&again, &second);
    INSIST(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
    buffer_free(&first);
    buffer_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct message message;
    struct error error;
    for (struct bytes frame = {data, size};
         frame.size > 0 && message_decode(&frame, &message, &error);)
        check_round_trip(&message);
    for (struct bytes unread = {data, size}; channel_decode(&unread, &message) == CHANNEL_MESSAGE;)
        check_round_trip(&message);
    return 0;
}
