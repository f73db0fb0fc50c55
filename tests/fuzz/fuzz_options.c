/* What people type: a line for each word of a command, or a spec in JSON as a client may send it.
 */
#include "common/conditions.h"
#include "common/pattern.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/store/location.h"
#include "proto/address.h"
#include "proto/job_spec.h"
#include "proto/ports.h"
#include "proto/requirements.h"
#include "proto/resources.h"
#include "tests/fuzz/fuzz.h"

static void try_word(const char *word, const char *other) {
    struct error error;
    struct address address = {"host", 1}, again = address;
    if (address_parse(word, &address, &error))
        INSIST(address_parse(address_format(&address).text, &again, &error) &&
               strcmp(address.host, again.host) == 0 && address.port == again.port);
    resources_parse(bytes_of_text(word), &(struct resources){0}, &error);
    ports_parse(word, &(struct ports){0}, &error);
    text_to_bytes(word, &(uint64_t){0});
    text_to_duration_ms(word, &(uint64_t){0});
    struct conditions conditions = {0};
    conditions_parse("where", word, NULL, &conditions, &error);
    conditions_free(&conditions);
    requirement_list requirements = {0};
    json_t *spec = json_pack("{s[s]}", "require", word);
    requirements_read(spec, &requirements, &error);
    requirements_free(&requirements);
    json_decref(spec);
    struct location location;
    location_parse(word, &location, &error);
    location_free(&location);
    INSIST(!pattern_matches(word, other) || pattern_may_match_below(word, other));
    char *signed_url =
        xasprintf("https://host/%s?X-Amz-Signature=\1", strchr(word, '\1') ? "" : word);
    INSIST(strchr(url_shown(signed_url).text, '\1') == NULL);
    free(signed_url);
}

static bool take_flag(void *values, const struct flag *flag, const char *text,
                      struct error *error) {
    return flag_set(flag, text, values, error);
}

static void try_spec(const struct job_schema *schema, json_t *spec) {
    struct error error;
    if (spec != NULL && job_spec_complete(schema, spec, &error)) {
        json_decref(job_spec_shown(spec));
        INSIST(job_spec_complete(schema, spec, &error) && job_specs_agree(spec, spec));
    }
    json_decref(spec);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = bytes_to_text((struct bytes){data, size}), *rest = text;
    ARRAY(char *) words = {0};
    struct error error;
    for (char *word; (word = strsep(&rest, "\n")) != NULL;) {
        try_word(word, words.count > 0 ? words.items[words.count - 1] : "");
        array_push(&words, word);
    }
    array_push(&words, NULL);
    const struct job_schema *schema = job_schema_find(words.items[0], &error);
    if (schema != NULL) {
        json_t *typed = json_object();
        struct job_flags flags = job_flags_of(schema);
        flags_read(flags.groups, words.items + 1, take_flag, typed, &error);
        try_spec(schema, typed);
        try_spec(schema, json_from_bytes(bytes_of_text(words.items[1]), &error));
    }
    array_free(&words);
    free(text);
    return 0;
}
