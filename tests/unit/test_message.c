#include "common/alloc.h"
#include "common/hash.h"
#include "proto/message.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct message random_submit(uint64_t *random, const uint8_t *pool) {
    return (struct message){
        MSG_SUBMIT,
        .submit = {.task = random_next(random) >> (1 + random_below(random, 63)),
                   .function = bytes_of_text("f"),
                   .argument = {pool, random_below(random, 1 << random_below(random, 18))},
                   .priority = (int32_t)random_next(random) >> random_below(random, 32),
                   .gang_size = random_below(random, GANG_SIZE_MAX + 1)}};
}

static void a_frame_gives_back_its_messages_and_a_cut_one_is_refused(void **state) {
    (void)state;
    static const uint8_t pool[1 << 17] = {1, 0, 2};
    uint64_t random = 1;
    for (int round = 0; round < 500; round++) {
        struct message sent[] = {random_submit(&random, pool), random_submit(&random, pool)}, got;
        struct buffer frame = {0};
        struct error error;
        message_encode(&sent[0], &frame);
        struct bytes cut = {frame.data, random_below(&random, frame.size)};
        assert_false(message_decode(&cut, &got, &error));
        message_encode(&sent[1], &frame);
        struct bytes unread = buffer_bytes(&frame);
        for (size_t i = 0; i < COUNT_OF(sent); i++) {
            assert_true(message_decode(&unread, &got, &error));
            assert_int_equal(got.submit.task, sent[i].submit.task);
            assert_int_equal(got.submit.priority, sent[i].submit.priority);
            assert_int_equal(got.submit.gang_size, sent[i].submit.gang_size);
            assert_true(bytes_equal(got.submit.argument, sent[i].submit.argument));
        }
        assert_int_equal(unread.size, 0);
        buffer_free(&frame);
    }
}

static void assert_refused(struct msg_submit submit, const char *field) {
    struct buffer frame = {0};
    message_encode(&(struct message){MSG_SUBMIT, .submit = submit}, &frame);
    struct bytes unread = buffer_bytes(&frame);
    struct message got;
    struct error error;
    assert_false(message_decode(&unread, &got, &error));
    assert_non_null(strstr(error.message, field));
    buffer_free(&frame);
}

static void a_field_out_of_range_is_named(void **state) {
    (void)state;
    assert_refused((struct msg_submit){.retries = 256}, "\"retries\"");
    assert_refused((struct msg_submit){.priority = (int64_t)INT32_MIN - 1}, "\"priority\"");
    assert_refused((struct msg_submit){.function = {(const uint8_t *)"a\0b", 3}}, "\"function\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_gives_back_its_messages_and_a_cut_one_is_refused),
        cmocka_unit_test(a_field_out_of_range_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
