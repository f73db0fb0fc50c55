/* Dates and times as people and programs write them. One without a zone is taken as UTC. */
#include "common/alloc.h"
#include "executor/table/text/token.h"
#include "executor/table/text/zones.h"

#include <string.h>

#define MICROSECONDS 1000000LL
#define DAY (24 * 3600 * MICROSECONDS)

struct date {
    int year, month, day;
    unsigned proves;
    bool is_unclear;
};

static bool take_byte(struct bytes *text, uint8_t byte) {
    if (text->size == 0 || text->data[0] != byte)
        return false;
    *text = (struct bytes){text->data + 1, text->size - 1};
    return true;
}

/* Returns how many digits it took. */
static size_t take_digits(struct bytes *text, size_t most, int *value) {
    size_t count = 0;
    for (*value = 0; count < most && count < text->size && is_digit(text->data[count]); count++)
        *value = *value * 10 + (text->data[count] - '0');
    *text = (struct bytes){text->data + count, text->size - count};
    return count;
}

static bool take_month_name(struct bytes *text, int *month) {
    static const char *const names[][2] = {{"jan", "uary"}, {"feb", "ruary"}, {"mar", "ch"},
                                           {"apr", "il"},   {"may", ""},      {"jun", "e"},
                                           {"jul", "y"},    {"aug", "ust"},   {"sep", "tember"},
                                           {"oct", "ober"}, {"nov", "ember"}, {"dec", "ember"}};
    for (size_t i = 0; text->size > 0 && !is_digit(text->data[0]) && i < COUNT_OF(names); i++) {
        if (text_take(text, names[i][0])) {
            (void)(text_take(text, names[i][1]) || (i == 8 && take_byte(text, 't')));
            take_byte(text, '.');
            *month = (int)i + 1;
            return true;
        }
    }
    return false;
}

/* Two digits mean 1969 to 2068, as in POSIX. */
static bool take_year(struct bytes *text, bool may_be_short, int *year) {
    size_t count = take_digits(text, 4, year);
    if (count == 2)
        *year += *year < 69 ? 2000 : 1900;
    return count == 4 || (count == 2 && may_be_short);
}

static void order_day_and_month(int first, int second, char mark, unsigned known,
                                struct date *date) {
    date->proves = first > 12 ? DAY_FIRST : second > 12 ? MONTH_FIRST : 0;
    unsigned holds = (known & ORDER_EITHER) | date->proves;
    if (holds == 0 && mark == '.' && first != second && !(known & TIMES_OF_0_1))
        date->proves = PRESUMED_DAY_FIRST;
    if (holds == 0 && (mark == '.' || first == second))
        holds = DAY_FIRST;
    date->is_unclear = holds == 0 || holds == ORDER_EITHER;
    bool day_first = (date->is_unclear ? date->proves : holds) == DAY_FIRST;
    date->day = day_first ? first : second;
    date->month = day_first ? second : first;
}

static bool take_date(struct bytes *text, unsigned known, struct date *date) {
    if (take_month_name(text, &date->month)) /* Jan 31, 2024 */
        return take_byte(text, ' ') && take_digits(text, 2, &date->day) > 0 &&
               (text_take(text, ", ") || take_byte(text, ' ')) &&
               take_year(text, false, &date->year);
    int first, second;
    size_t first_size = take_digits(text, 4, &first);
    char mark = text->size > 0 ? (char)text->data[0] : '\0';
    if (first_size == 0 || first_size == 3 || mark == '\0' || strchr("-/. ", mark) == NULL)
        return false;
    take_byte(text, mark);
    if (first_size == 4) { /* 2024-01-31 */
        date->year = first;
        return (take_month_name(text, &date->month) ||
                (mark != ' ' && take_digits(text, 2, &date->month) > 0)) &&
               take_byte(text, mark) && take_digits(text, 2, &date->day) > 0;
    }
    date->day = first;
    if (take_month_name(text, &date->month)) /* 31 Jan 2024 */
        return take_byte(text, mark) && take_year(text, true, &date->year);
    size_t second_size = take_digits(text, 2, &second);
    /* 1.2.10 is more likely a version, and 10-11-12 could start with its year. */
    bool may_be_short = mark == '/' || (mark == '.' && first_size + second_size == 4);
    order_day_and_month(first, second, mark, known, date);
    return mark != ' ' && second_size > 0 && take_byte(text, mark) &&
           take_year(text, may_be_short, &date->year);
}

static bool days_since_1970(const struct date *date, int64_t *out) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int leap = date->year % 4 == 0 && (date->year % 100 != 0 || date->year % 400 == 0);
    if (date->year < 1 || date->month < 1 || date->month > 12 || date->day < 1 ||
        date->day > before[date->month] - before[date->month - 1] + (leap && date->month == 2))
        return false;
    const int days_before_1970 = 719162, past = date->year - 1;
    *out = past * 365 + past / 4 - past / 100 + past / 400 + before[date->month - 1] +
           (leap && date->month > 2) + date->day - 1 - days_before_1970;
    return true;
}

static bool take_clock(struct bytes *text, int64_t *out) {
    int hour, minute, second = 0, fraction = 0, finer;
    if (take_digits(text, 2, &hour) == 0 || !take_byte(text, ':') ||
        take_digits(text, 2, &minute) != 2 ||
        (take_byte(text, ':') && take_digits(text, 2, &second) != 2))
        return false;
    if (take_byte(text, '.') || take_byte(text, ',')) {
        for (size_t count = take_digits(text, 6, &fraction); count < 6; count++)
            fraction *= 10;
        take_digits(text, 6, &finer);
    }
    *text = token_trim(*text);
    bool is_word = text->size > 2 && (text->data[2] | 0x20) == 'e'; /* America/Lima */
    bool is_pm = text_take(text, "pm");
    if (is_pm || (!is_word && text_take(text, "am")))
        hour = hour >= 1 && hour <= 12 ? hour % 12 + 12 * is_pm : 99;
    *out = ((hour * 60 + minute) * 60 + second) * MICROSECONDS + fraction;
    return minute < 60 && second <= 60 && *out <= 24 * 3600 * MICROSECONDS;
}

/* Turns a local time into UTC by an offset: Z, UTC, +01:00 or none at all. */
static bool take_offset(struct bytes *text, int64_t *time) {
    *text = token_trim(*text);
    if (text->size == 0 || text_take(text, "z"))
        return true;
    (void)(text_take(text, "utc") || text_take(text, "gmt"));
    int sign = take_byte(text, '+') ? 1 : take_byte(text, '-') ? -1 : 0, hours = 0, minutes = 0;
    if (sign != 0 && take_digits(text, 2, &hours) == 0)
        return false;
    if (sign != 0 && text->size > 0 && (take_byte(text, ':') || is_digit(text->data[0])) &&
        take_digits(text, 2, &minutes) != 2)
        return false;
    *time -= sign * (hours * 60 + minutes) * 60 * MICROSECONDS;
    return hours < 24 && minutes < 60;
}

static struct token time_token(const struct date *date, int64_t time) {
    return (struct token){date->is_unclear ? TOKEN_UNCLEAR_DATE : TOKEN_TIME, date->proves, time};
}

static bool take_clock_mark(struct bytes *text) {
    return take_byte(text, 'T') || take_byte(text, ' ') || text_take(text, ", ");
}

/* A clock alone, or a date with perhaps a clock and an offset. */
static bool read_common(struct bytes text, unsigned known, struct token *out) {
    int64_t days, time = 0;
    struct bytes rest = text;
    struct date date = {0};
    if (take_clock(&rest, &time) && rest.size == 0) {
        *out = time_token(&date, time);
        return true;
    }
    if (!take_date(&text, known, &date) || !days_since_1970(&date, &days))
        return false;
    time = 0;
    if (take_clock_mark(&text) && !(take_clock(&text, &time) && take_offset(&text, &time)))
        return false;
    *out = time_token(&date, days * DAY + time);
    return text.size == 0;
}

static void skip_weekday(struct bytes *text) {
    static const char *const names[][2] = {{"mon", "day"},   {"tue", "sday"}, {"wed", "nesday"},
                                           {"thu", "rsday"}, {"fri", "day"},  {"sat", "urday"},
                                           {"sun", "day"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_take(text, names[i][0])) {
            text_take(text, names[i][1]);
            take_byte(text, ',');
            *text = token_trim(*text);
            return;
        }
    }
}

/* SAS's 31JAN2026, or ISO's 20260131 if a clock follows. */
static bool take_unbroken_date(struct bytes *text, struct date *date) {
    if (text->size > 9 && text->data[8] == 'T' && is_digit(text->data[7]))
        return take_digits(text, 4, &date->year) == 4 && take_digits(text, 2, &date->month) == 2 &&
               take_digits(text, 2, &date->day) == 2;
    return take_digits(text, 2, &date->day) > 0 && take_month_name(text, &date->month) &&
           take_year(text, true, &date->year);
}

/* Also Oracle's 01.45.10.000 PM and ISO's 134510, which are spelt again with colons. */
static bool take_any_clock(struct bytes *text, int64_t *out) {
    enum { CLOCK_BYTES_MAX = 32 };
    const uint8_t *at = text->data;
    bool has_points = text->size >= 8 && at[2] == '.' && at[5] == '.';
    bool is_unbroken = text->size >= 6 && is_digit(at[2]) && is_digit(at[5]);
    if (!has_points && !is_unbroken)
        return take_clock(text, out);
    uint8_t spelt[CLOCK_BYTES_MAX + 8] = {at[0], at[1], ':', at[2 + has_points], at[3 + has_points],
                                          ':'};
    size_t skipped = has_points ? 6 : 4, size = text->size - skipped;
    size = size < CLOCK_BYTES_MAX ? size : CLOCK_BYTES_MAX;
    memcpy(spelt + 6, at + skipped, size);
    struct bytes rest = {spelt, 6 + size};
    bool ok = take_clock(&rest, out);
    skipped += size - (rest.size < size ? rest.size : size);
    *text = (struct bytes){at + skipped, text->size - skipped};
    return ok;
}

/* All of `zone`: an offset, a name, or an offset that a name only explains, as in +01:00[CET]. */
static bool apply_zone(struct bytes zone, int64_t *time) {
    struct bytes rest = zone = token_trim(zone);
    int64_t shifted = *time;
    if (take_offset(&rest, &shifted) &&
        (rest.size == 0 || (rest.size < zone.size && strchr(" [", rest.data[0]) != NULL &&
                            rest.size > 2 && !is_digit(rest.data[1])))) {
        *time = shifted;
        return true;
    }
    if (zone.size > 2 && zone.data[0] == '[' && zone.data[zone.size - 1] == ']')
        zone = (struct bytes){zone.data + 1, zone.size - 2};
    return zone_to_utc(zone, time);
}

/* Jan 31 13:45:10 CET 2026, as `date` and Java write after the weekday. */
static bool read_year_last(struct bytes text, struct token *out) {
    struct date date = {0};
    int64_t days, time;
    if (!take_month_name(&text, &date.month))
        return false;
    text = token_trim(text);
    if (take_digits(&text, 2, &date.day) == 0 || !take_byte(&text, ' ') ||
        !take_clock(&text, &time) || text.size < 4)
        return false;
    struct bytes zone = {text.data, text.size - 4}, year = {text.data + zone.size, 4};
    if (!take_year(&year, false, &date.year) || !days_since_1970(&date, &days))
        return false;
    *out = time_token(&date, days * DAY + time);
    return apply_zone(zone, &out->integer);
}

/* 3 days 04:05:06 and -1 days +23:00:00, as pandas writes a duration. */
static bool read_duration(struct bytes text, struct token *out) {
    bool is_negative = take_byte(&text, '-');
    int days;
    int64_t time;
    if (take_digits(&text, 6, &days) == 0 || !text_take(&text, " day"))
        return false;
    take_byte(&text, 's');
    take_byte(&text, ',');
    take_byte(&text, ' ');
    take_byte(&text, '+');
    if (!take_clock(&text, &time) || text.size > 0)
        return false;
    *out = (struct token){TOKEN_TIME, 0, (is_negative ? -days : days) * DAY + time};
    return true;
}

/* What databases and statistics packages write: weekdays, unbroken dates and named zones. */
static bool read_exported(struct bytes text, unsigned known, struct token *out) {
    skip_weekday(&text);
    if (read_year_last(text, out) || read_duration(text, out))
        return true;
    struct bytes rest = text;
    struct date date = {0};
    int64_t days, time = 0;
    if (!take_date(&rest, known, &date)) {
        rest = text;
        date = (struct date){0};
        if (!take_unbroken_date(&rest, &date))
            return false;
    }
    bool has_clock = take_clock_mark(&rest) || take_byte(&rest, ':');
    if (!days_since_1970(&date, &days) ||
        (has_clock ? !take_any_clock(&rest, &time) : rest.size > 0))
        return false;
    *out = time_token(&date, days * DAY + time);
    return apply_zone(rest, &out->integer);
}

/* Whether some four digits in a row, and no more, are a year of these two centuries. */
static bool has_year(struct bytes text) {
    while (text.size > 0) {
        int number;
        size_t count = take_digits(&text, 9, &number);
        if (count == 4 && number >= 1900 && number < 2100)
            return true;
        if (count == 0)
            text = (struct bytes){text.data + 1, text.size - 1};
    }
    return false;
}

/* Text whose bytes are not in the order of time, or that starts as a time and goes on unknown. */
static bool looks_like_time(struct bytes text, unsigned known) {
    enum { TIME_BYTES_MAX = 64 };
    if (text.size > TIME_BYTES_MAX)
        return false;
    skip_weekday(&text);
    struct bytes rest = text;
    int64_t time;
    if (take_date(&rest, known, &(struct date){0}) && take_clock_mark(&rest) &&
        take_clock(&rest, &time))
        return true;
    int number;
    rest = text;
    if (take_month_name(&rest, &number)) /* Jan-26, JAN2026 */
        return rest.size >= 2 && (is_digit(rest.data[0]) || is_digit(rest.data[1]));
    text_take(&rest, "q");
    size_t count = take_digits(&rest, 3, &number);
    if (count == 0 || count > 2 || number > 53)
        return false;
    bool is_short = take_byte(&rest, '-') && take_digits(&rest, 2, &number) == 2 &&
                    rest.size == 3 && rest.data[0] == '-' && is_digit(rest.data[1]) &&
                    is_digit(rest.data[2]);
    return is_short || has_year(text); /* 31-01-26, 31 janv. 2026, 01/2026, Q1 2026 */
}

struct token token_read_time(struct bytes text, unsigned known) {
    struct token token;
    bool has_digit = false;
    for (size_t i = 0; !has_digit && i < text.size; i++)
        has_digit = is_digit(text.data[i]);
    if (text.size < 4 || !has_digit)
        return (struct token){TOKEN_WORD};
    if (read_common(text, known, &token) ||
        (!(known & TIMES_OF_0_1) && read_exported(text, known, &token)))
        return token;
    return (struct token){looks_like_time(text, known) ? TOKEN_UNKNOWN_TIME : TOKEN_WORD};
}
