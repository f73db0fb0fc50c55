/* What one cell of text says. */
#pragma once

#include "common/buffer.h"

enum token_class {
    TOKEN_MISSING, /* nothing, NA, null and the like */
    TOKEN_GAP,     /* ?, - and the like: missing, unless the column is text */
    TOKEN_INTEGER,
    TOKEN_REAL,
    TOKEN_UNCLEAR_NUMBER, /* 1,234 */
    TOKEN_MEASURE,        /* $12, 45%, 3.5 kg */
    TOKEN_TIME,
    TOKEN_UNCLEAR_DATE, /* 01/02/2024 */
    TOKEN_BOOLEAN,
    TOKEN_YES, /* yes, y and t: a boolean if others in the column are, else text */
    TOKEN_NO,
    TOKEN_COUNTED,      /* 36 months */
    TOKEN_UNKNOWN_TIME, /* 31 janv. 2026: text that looks like a time */
    TOKEN_WORD,
    TOKEN_CLASS_COUNT
};

/* Ways of writing, as bits: those that a token proves, or those that are known to hold. */
enum convention {
    DECIMAL_POINT = 1,
    DECIMAL_COMMA = 2,
    DAY_FIRST = 4,
    MONTH_FIRST = 8,
    TIMES_OF_0_1 = 16,       /* only the spellings of times that release 0.1 read */
    PRESUMED_DAY_FIRST = 32, /* 01.02.2026, which has been read by the default */
    DECIMAL_EITHER = DECIMAL_POINT | DECIMAL_COMMA,
    ORDER_EITHER = DAY_FIRST | MONTH_FIRST,
};

struct token {
    enum token_class class;
    unsigned proves;
    int64_t integer; /* also a boolean, or microseconds since 1970 UTC or since midnight */
    double real;     /* also set for integers */
    /* A TOKEN_REAL that is whole and too large for a double to tell apart, or 0. */
    __int128_t large;
};

/* The conventions that --decimal or --date-order name. 0 for NULL. */
unsigned convention_named(const char *name);

/* Without spaces, no-break spaces and zero bytes at either end. */
struct bytes token_trim(struct bytes text);
/* `text` is trimmed. It is unclear if it needs a convention that is not `known`, or breaks one. */
struct token token_read(struct bytes text, unsigned known);

/* Whether trimmed text is empty, or on the default list of missing values. */
bool token_is_missing(struct bytes text);

/* Parts of token_read. They give TOKEN_WORD for what is not theirs. */
struct token token_read_number(struct bytes text, unsigned known);
struct token token_read_time(struct bytes text, unsigned known);

/* Steps over `prefix` if the text starts with it, in any letter case. */
bool text_take(struct bytes *text, const char *prefix);

static inline bool is_digit(uint8_t byte) {
    return (uint8_t)(byte - '0') < 10;
}

/* The common case, quickly: -12 or 3.25, with few enough digits that one division is exact.
 * Leaves alone what could be a thousands point, and returns false for that and all else. */
static inline bool token_read_plain(struct bytes text, bool point_is_known, struct token *out) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    if (text.size == 0 || text.size > 18)
        return false;
    bool negative = text.data[0] == '-';
    const uint8_t *first = text.data + negative, *at = first, *end = text.data + text.size;
    int64_t digits = 0;
    while (at < end && is_digit(*at))
        digits = digits * 10 + (*at++ - '0');
    if (at == first)
        return false;
    if (at == end) {
        digits = negative ? -digits : digits;
        *out = (struct token){TOKEN_INTEGER, 0, digits, (double)digits};
        return true;
    }
    const uint8_t *point = at++;
    while (at < end && is_digit(*at))
        digits = digits * 10 + (*at++ - '0');
    size_t decimals = (size_t)(at - point) - 1;
    bool unclear = decimals == 3 && point - first <= 3 && *first != '0';
    if (*point != '.' || at != end || digits > (1LL << 53) || (unclear && !point_is_known))
        return false;
    /* Signs come at random, so a branch would be mispredicted half the time. */
    static const double signs[] = {1, -1};
    *out = (struct token){TOKEN_REAL, unclear ? 0 : DECIMAL_POINT, 0,
                          (double)digits / tens[decimals] * signs[negative]};
    return true;
}
