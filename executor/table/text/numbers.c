/* Numbers as people and spreadsheets write them. */
#include "common/alloc.h"
#include "executor/table/arrow_text.h"
#include "executor/table/text/token.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define MARKS_MAX 16

/* Digits, and the marks between them. */
struct numeral {
    char digits[416];
    size_t size;
    struct {
        char mark; /* '.', ',', or ' ' for any that can only part thousands */
        size_t at; /* the digits before it */
    } marks[MARKS_MAX];
    size_t mark_count;
};

static char take_mark(struct bytes *text) {
    static const char *const thousands[] = {" ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    if (text->size > 0 && (text->data[0] == '.' || text->data[0] == ',')) {
        text->size--;
        return (char)*text->data++;
    }
    for (size_t i = 0; i < COUNT_OF(thousands); i++) {
        struct bytes rest = *text;
        if (text_take(&rest, thousands[i]) && rest.size > 0 && is_digit(rest.data[0])) {
            *text = rest;
            return ' ';
        }
    }
    return 0;
}

static void take_numeral(struct bytes *text, struct numeral *numeral) {
    numeral->size = numeral->mark_count = 0;
    for (;;) {
        for (; text->size > 0 && is_digit(text->data[0]); text->size--)
            numeral->digits[numeral->size++] = (char)*text->data++;
        char mark = numeral->mark_count < MARKS_MAX && text->size > 0 ? take_mark(text) : 0;
        if (mark == 0)
            return;
        numeral->marks[numeral->mark_count].mark = mark;
        numeral->marks[numeral->mark_count++].at = numeral->size;
    }
}

/* The number of whole digits if `decimal` is the decimal mark and all others part thousands. */
static size_t whole_digits(const struct numeral *numeral, char decimal) {
    size_t groups = numeral->mark_count, whole = numeral->size;
    if (groups > 0 && numeral->marks[groups - 1].mark == decimal)
        whole = numeral->marks[--groups].at;
    if (decimal == ',' && groups < numeral->mark_count && whole == numeral->size)
        return SIZE_MAX;
    if (groups > 0 && (numeral->marks[0].at - 1 > 2 || numeral->digits[0] == '0'))
        return SIZE_MAX;
    for (size_t i = 0; i < groups; i++) {
        size_t next = i + 1 < groups ? numeral->marks[i + 1].at : whole;
        if (numeral->marks[i].mark == decimal || numeral->marks[i].mark != numeral->marks[0].mark ||
            next - numeral->marks[i].at != 3)
            return SIZE_MAX;
    }
    return whole;
}

static struct bytes take_exponent(struct bytes *text) {
    size_t size = 1 + (text->size > 1 && (text->data[1] == '-' || text->data[1] == '+'));
    if (text->size <= size || (text->data[0] | 0x20) != 'e' || !is_digit(text->data[size]))
        return (struct bytes){text->data, 0};
    while (size < text->size && is_digit(text->data[size]))
        size++;
    *text = (struct bytes){text->data + size, text->size - size};
    return (struct bytes){text->data - size, size};
}

/* The number if it is whole and of 16 to 38 digits, which a decimal holds, and otherwise 0. */
static __int128_t large_whole(const struct numeral *numeral, size_t whole, bool negative) {
    enum { DIGITS_MIN = 16, DIGITS_MAX = 38 };
    if (whole < DIGITS_MIN || whole > DIGITS_MAX)
        return 0;
    for (size_t i = whole; i < numeral->size; i++)
        if (numeral->digits[i] != '0')
            return 0;
    __int128_t value = 0;
    for (size_t i = 0; i < whole; i++)
        value = value * 10 + (numeral->digits[i] - '0');
    return negative ? -value : value;
}

static struct token evaluate(const struct numeral *numeral, size_t whole, bool has_fraction,
                             struct bytes exponent, bool negative) {
    char plain[sizeof(numeral->digits) + 8], *end = plain;
    *end++ = negative ? '-' : '0';
    end = mempcpy(end, numeral->digits, whole);
    struct token token = {TOKEN_INTEGER};
    if (!has_fraction && exponent.size == 0) {
        *end = '\0';
        errno = 0;
        token.integer = strtoll(plain, NULL, 10);
        token.real = (double)token.integer;
        if (errno == 0)
            return token;
    }
    *end++ = '.';
    end = mempcpy(end, numeral->digits + whole, numeral->size - whole);
    end = mempcpy(end, exponent.data, exponent.size);
    bool ok =
        arrow_parse_double((struct bytes){(uint8_t *)plain, (size_t)(end - plain)}, &token.real);
    token.class = ok ? TOKEN_REAL : TOKEN_WORD;
    token.large = exponent.size == 0 ? large_whole(numeral, whole, negative) : 0;
    return token;
}

static bool take_currency(struct bytes *text) {
    static const char *const signs[] = {"$", "\xe2\x82\xac", "\xc2\xa3", "\xc2\xa5",
                                        "\xe2\x82\xb9"};
    for (size_t i = 0; text->size > 0 && !is_digit(text->data[0]) && i < COUNT_OF(signs); i++) {
        if (text_take(text, signs[i])) {
            *text = token_trim(*text);
            return true;
        }
    }
    return false;
}

static bool take_minus(struct bytes *text) {
    return text->size > 0 && !is_digit(text->data[0]) &&
           (text_take(text, "-") || text_take(text, "\xe2\x88\x92"));
}

/* What a number is when `rest` follows it. */
static enum token_class class_with_unit(struct bytes rest, bool has_marks) {
    bool spaced = rest.data[0] == ' ' || rest.data[0] == 0xc2;
    rest = token_trim(rest);
    if ((text_take(&rest, "%") || take_currency(&rest)) && rest.size == 0)
        return TOKEN_MEASURE;
    for (size_t i = 0; i < rest.size; i++)
        if (rest.size > 12 || !((uint8_t)((rest.data[i] | 0x20) - 'a') < 26 ||
                                rest.data[i] >= 0x80 || rest.data[i] == '/'))
            return TOKEN_WORD;
    return has_marks ? TOKEN_MEASURE : spaced ? TOKEN_COUNTED : TOKEN_WORD;
}

struct token token_read_number(struct bytes text, unsigned known) {
    bool bracketed = text.size > 2 && text.data[0] == '(' && text.data[text.size - 1] == ')';
    if (bracketed)
        text = (struct bytes){text.data + 1, text.size - 2};
    bool negative = bracketed || take_minus(&text);
    if (!negative && text.data[0] == '+')
        text_take(&text, "+");
    bool is_money = take_currency(&text);
    negative = negative || (is_money && take_minus(&text));
    if (text.size == 0)
        return (struct token){TOKEN_WORD};
    if (!is_digit(text.data[0]) && text.data[0] != '.' && text.data[0] != ',') {
        bool infinite = (text_take(&text, "infinity") || text_take(&text, "inf")) && text.size == 0;
        return (struct token){infinite ? TOKEN_REAL : TOKEN_WORD, 0, 0,
                              negative ? -INFINITY : INFINITY};
    }

    struct numeral numeral;
    take_numeral(&text, &numeral);
    struct bytes exponent = take_exponent(&text);
    negative = negative || (text.size == 1 && take_minus(&text));
    size_t by_point = whole_digits(&numeral, '.'), by_comma = whole_digits(&numeral, ',');
    if (exponent.size > 0 && by_point != by_comma && numeral.mark_count == 1)
        *(numeral.marks[0].mark == '.' ? &by_comma : &by_point) = SIZE_MAX;
    if (numeral.size == 0 || (by_point == SIZE_MAX && by_comma == SIZE_MAX))
        return (struct token){TOKEN_WORD};
    if (text.size > 0 || is_money)
        return (struct token){text.size > 0 ? class_with_unit(text, numeral.mark_count > 0)
                                            : TOKEN_MEASURE};

    unsigned proves = by_point == SIZE_MAX   ? DECIMAL_COMMA
                      : by_comma == SIZE_MAX ? DECIMAL_POINT
                                             : 0;
    unsigned holds = (known & DECIMAL_EITHER) | proves;
    if (holds == DECIMAL_EITHER || (holds == 0 && by_point != by_comma))
        return (struct token){TOKEN_UNCLEAR_NUMBER, proves};
    char decimal = holds == DECIMAL_COMMA ? ',' : '.';
    bool has_fraction =
        numeral.mark_count > 0 && numeral.marks[numeral.mark_count - 1].mark == decimal;
    struct token token =
        evaluate(&numeral, decimal == ',' ? by_comma : by_point, has_fraction, exponent, negative);
    token.proves = proves;
    return token;
}
