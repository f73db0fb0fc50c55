#include "executor/table/text/token.h"

#include "common/alloc.h"

#include <string.h>
#include <strings.h>

#define NO_BREAK_SPACE "\xc2\xa0"

unsigned convention_named(const char *name) {
    static const char *const by_bit[] = {"point", "comma", "dmy", "mdy"};
    for (size_t i = 0; name != NULL && i < COUNT_OF(by_bit); i++)
        if (strcmp(name, by_bit[i]) == 0)
            return 1U << i;
    return 0;
}

static bool is_space(uint8_t byte) {
    return byte == ' ' || byte == '\t' || byte == '\0';
}

struct bytes token_trim(struct bytes text) {
    while (text.size > 0) {
        size_t last = text.size - 1;
        if (is_space(text.data[0]))
            text = (struct bytes){text.data + 1, last};
        else if (is_space(text.data[last]))
            text.size--;
        else if (last > 0 && memcmp(text.data + last - 1, NO_BREAK_SPACE, 2) == 0)
            text.size -= 2;
        else if (text.data[0] < 0x80 || !text_take(&text, NO_BREAK_SPACE))
            break;
    }
    return text;
}

bool text_take(struct bytes *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || strncasecmp((const char *)text->data, prefix, size) != 0)
        return false;
    *text = (struct bytes){text->data + size, text->size - size};
    return true;
}

#define SPELLING(text, class, value)                                                               \
    { text, sizeof(text) - 1, class, value }

/* The missing ones are pandas's and MySQL's, and match in this letter case only. */
static const struct spelling {
    const char *text;
    size_t size;
    enum token_class class;
    bool value;
} spellings[] = {
    SPELLING("NA", TOKEN_MISSING, 0),
    SPELLING("N/A", TOKEN_MISSING, 0),
    SPELLING("n/a", TOKEN_MISSING, 0),
    SPELLING("NaN", TOKEN_MISSING, 0),
    SPELLING("nan", TOKEN_MISSING, 0),
    SPELLING("-NaN", TOKEN_MISSING, 0),
    SPELLING("-nan", TOKEN_MISSING, 0),
    SPELLING("NULL", TOKEN_MISSING, 0),
    SPELLING("null", TOKEN_MISSING, 0),
    SPELLING("None", TOKEN_MISSING, 0),
    SPELLING("<NA>", TOKEN_MISSING, 0),
    SPELLING("#N/A", TOKEN_MISSING, 0),
    SPELLING("#NA", TOKEN_MISSING, 0),
    SPELLING("#N/A N/A", TOKEN_MISSING, 0),
    SPELLING("1.#IND", TOKEN_MISSING, 0),
    SPELLING("-1.#IND", TOKEN_MISSING, 0),
    SPELLING("1.#QNAN", TOKEN_MISSING, 0),
    SPELLING("-1.#QNAN", TOKEN_MISSING, 0),
    SPELLING("\\N", TOKEN_MISSING, 0),
    SPELLING("?", TOKEN_GAP, 0),
    SPELLING("-", TOKEN_GAP, 0),
    SPELLING("--", TOKEN_GAP, 0),
    SPELLING(".", TOKEN_GAP, 0),
    SPELLING("\xe2\x80\x93", TOKEN_GAP, 0),
    SPELLING("\xe2\x80\x94", TOKEN_GAP, 0),
    SPELLING("na", TOKEN_GAP, 0),
    SPELLING("n/a", TOKEN_GAP, 0),
    SPELLING("n.a.", TOKEN_GAP, 0),
    SPELLING("nan", TOKEN_GAP, 0),
    SPELLING("nat", TOKEN_GAP, 0),
    SPELLING("null", TOKEN_GAP, 0),
    SPELLING("none", TOKEN_GAP, 0),
    SPELLING("true", TOKEN_BOOLEAN, 1),
    SPELLING("false", TOKEN_BOOLEAN, 0),
    SPELLING("yes", TOKEN_YES, 1),
    SPELLING("no", TOKEN_NO, 0),
    SPELLING("y", TOKEN_YES, 1),
    SPELLING("n", TOKEN_NO, 0),
    SPELLING("t", TOKEN_YES, 1),
    SPELLING("f", TOKEN_NO, 0),
};

static const struct spelling *find_spelling(struct bytes text) {
    for (size_t i = 0; text.size <= 8 && i < COUNT_OF(spellings); i++) {
        const struct spelling *spelling = &spellings[i];
        if (spelling->size == text.size && ((spelling->text[0] ^ text.data[0]) & ~0x20) == 0 &&
            (spelling->class == TOKEN_MISSING ? strncmp : strncasecmp)(
                spelling->text, (const char *)text.data, text.size) == 0)
            return spelling;
    }
    return NULL;
}

bool token_is_missing(struct bytes text) {
    const struct spelling *spelling = text.size > 0 ? find_spelling(text) : NULL;
    return text.size == 0 || (spelling != NULL && spelling->class == TOKEN_MISSING);
}

struct token token_read(struct bytes text, unsigned known) {
    enum { VALUE_BYTES_MAX = 400 };
    if (text.size == 0)
        return (struct token){TOKEN_MISSING};
    const struct spelling *spelling = find_spelling(text);
    if (spelling != NULL)
        return (struct token){spelling->class, 0, spelling->value, spelling->value};
    if (text.size > VALUE_BYTES_MAX)
        return (struct token){TOKEN_WORD};
    struct token token = token_read_number(text, known);
    if (token.class == TOKEN_WORD || token.class == TOKEN_COUNTED || token.class == TOKEN_MEASURE) {
        struct token time = token_read_time(text, known);
        bool is_known = time.class == TOKEN_TIME || time.class == TOKEN_UNCLEAR_DATE;
        return is_known || token.class == TOKEN_WORD ? time : token;
    }
    return token;
}
