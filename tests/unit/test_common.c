#include "common/alloc.h"
#include "common/flags.h"
#include "common/hash.h"
#include "common/id_map.h"
#include "common/text.h"
#include "proto/address.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void a_map_agrees_with_an_array_as_it_grows_and_shrinks(void **state) {
    (void)state;
    enum { IDS = 6000 };
    static bool present[IDS];
    struct id_map map = {0};
    uint64_t random = 7, count = 0;
    for (int step = 0; step < 200000; step++) {
        uint64_t id = random_below(&random, IDS);
        bool adds = step / 50000 % 2 == 0 && random_below(&random, 4) > 0;
        assert_ptr_equal(id_map_get(&map, id), present[id] ? &present[id] : NULL);
        if (adds && !present[id])
            id_map_put(&map, id, &present[id]);
        else if (!adds)
            assert_ptr_equal(id_map_take(&map, id), present[id] ? &present[id] : NULL);
        count += (uint64_t)adds - (uint64_t)present[id];
        present[id] = adds;
        assert_int_equal(map.count, count);
    }
    id_map_free(&map);
}

static void sizes_and_times_read_as_people_type_them(void **state) {
    (void)state;
    static const struct {
        bool (*read)(const char *, uint64_t *);
        const char *text;
        uint64_t value; /* 0: refused */
    } cases[] = {
        {text_to_bytes, "600M", 600 << 20},
        {text_to_bytes, "1.5 GiB", 3 << 29},
        {text_to_bytes, "2kb", 2048},
        {text_to_bytes, "512Mi", 512 << 20},
        {text_to_bytes, "7", 7},
        {text_to_bytes, "1,5G"},
        {text_to_bytes, "-1G"},
        {text_to_bytes, "G"},
        {text_to_bytes, "9e30"},
        {text_to_duration_ms, "90", 90000},
        {text_to_duration_ms, "1h30m", 5400000},
        {text_to_duration_ms, "250ms", 250},
        {text_to_duration_ms, "2 MIN", 120000},
        {text_to_duration_ms, "1h30"},
        {text_to_duration_ms, "1:30"},
        {text_to_duration_ms, "2 months"},
        {text_to_duration_ms, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t value = 0;
        assert_int_equal(cases[i].read(cases[i].text, &value), cases[i].value != 0);
        assert_int_equal(value, cases[i].value);
    }
}

static void addresses_keep_the_parts_left_out(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"node-1:80", "node-1:80"},
                                           {":80", "here:80"},
                                           {"there", "there:9"},
                                           {"[::1]:80", "[::1]:80"},
                                           {"tcp://a:1", "a:1"},
                                           {"a:70000"},
                                           {"a:b"},
                                           {"::1"},
                                           {"a;b:1"},
                                           {"[::1"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = {"here", 9};
        struct error error;
        assert_int_equal(address_parse(cases[i][0], &address, &error), cases[i][1] != NULL);
        assert_string_equal(address_format(&address).text, cases[i][1] ? cases[i][1] : "here:9");
    }
}

static void flags_take_every_usual_spelling(void **state) {
    (void)state;
    static const struct flag flags[] = {
        {"data", "DATA", "", OPTION_TEXT, OPTION_OPERAND | OPTION_REPEATS},
        {"drop", "A,B", "", OPTION_TEXT, OPTION_REPEATS | OPTION_COMMAS},
        {"param", "P", "", OPTION_TEXT, OPTION_REPEATS, .letter = 'p'},
        {"rows", "N", "", OPTION_INTEGER, .max = 1e9},
        {"cuts", "HOW", "", OPTION_TEXT, .choices = "sampled|exact"},
        {0},
    };
    char *line[] = {"x",      "--drop=a, b\\,c", "-pk=1",  "--rows", "1e6", "-p",  "-1", "y",
                    "--cuts", "Exact",           "--drop", "d,",     "--",  "--z", NULL};
    json_t *values = json_object();
    struct error error;
    assert_true(flags_collect((const struct flag *const[]){flags, NULL}, line, values, &error));
    struct buffer text = {0};
    json_write(&text, values);
    assert_string_equal(
        buffer_text(&text),
        "{\"data\":[\"x\",\"y\",\"--z\"],\"drop\":[\"a\",\"b,c\",\"d\"],\"param\":[\"k=1\",\"-1\"],"
        "\"rows\":1000000,\"cuts\":\"exact\"}");
    buffer_free(&text);
    json_decref(values);
}

static void any_bytes_become_inert_text_and_long_errors_stay_valid(void **state) {
    (void)state;
    uint64_t random = 3;
    for (int round = 0; round < 2000; round++) {
        uint64_t noise[] = {random_next(&random), random_next(&random) & 0xc29b1bc29b0a7f80};
        struct buffer inert = {0};
        text_append_inert(&inert, (struct bytes){(uint8_t *)noise, sizeof(noise)});
        assert_true(utf8_is_valid(buffer_bytes(&inert)));
        assert_null(strpbrk(buffer_text(&inert), "\033\n\r\177"));
        assert_null(strstr(buffer_text(&inert), "\xc2\x9b"));
        buffer_free(&inert);
    }
    struct error error = {0};
    for (int round = 0; round < 1000; round++) {
        error_prefix(&error, "%.*s€", round % 3, "ab");
        assert_true(utf8_is_valid(bytes_of_text(error.message)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array_as_it_grows_and_shrinks),
        cmocka_unit_test(sizes_and_times_read_as_people_type_them),
        cmocka_unit_test(addresses_keep_the_parts_left_out),
        cmocka_unit_test(flags_take_every_usual_spelling),
        cmocka_unit_test(any_bytes_become_inert_text_and_long_errors_stay_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
