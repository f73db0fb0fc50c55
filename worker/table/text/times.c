/* Dates and times as people and programs write them. One without a zone is taken as UTC. */
#include "common/alloc.h"
#include "worker/table/text/token.h"

#include <string.h>

#define MICROSECONDS 1000000LL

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
    bool is_pm = text_take(text, "pm");
    if (is_pm || text_take(text, "am"))
        hour = hour >= 1 && hour <= 12 ? hour % 12 + 12 * is_pm : 99;
    *out = ((hour * 60 + minute) * 60 + second) * MICROSECONDS + fraction;
    return minute < 60 && second <= 60 && *out <= 24 * 3600 * MICROSECONDS;
}

static bool take_zone(struct bytes *text, int64_t *time) {
    *text = token_trim(*text);
    if (text->size == 0 || text_take(text, "z"))
        return true;
    (void)(text_take(text, "utc") || text_take(text, "gmt"));
    int sign = take_byte(text, '+') ? 1 : take_byte(text, '-') ? -1 : 0, hours = 0, minutes = 0;
    if (sign != 0 && take_digits(text, 2, &hours) == 0)
        return false;
    if (sign != 0 && text->size > 0) {
        take_byte(text, ':');
        if (take_digits(text, 2, &minutes) != 2)
            return false;
    }
    *time -= sign * (hours * 60 + minutes) * 60 * MICROSECONDS;
    return hours < 24 && minutes < 60;
}

struct token token_read_time(struct bytes text, unsigned known) {
    const struct token word = {TOKEN_WORD};
    if (text.size < 4 || (!is_digit(text.data[0]) && text.size < 10))
        return word;
    int64_t days, time = 0;
    struct bytes rest = text;
    if (take_clock(&rest, &time) && rest.size == 0)
        return (struct token){TOKEN_TIME, 0, time};
    struct date date = {0};
    if (!take_date(&text, known, &date) || !days_since_1970(&date, &days))
        return word;
    time = 0;
    bool has_clock = take_byte(&text, 'T') || take_byte(&text, ' ') || text_take(&text, ", ");
    if ((has_clock && !(take_clock(&text, &time) && take_zone(&text, &time))) || text.size > 0)
        return word;
    return (struct token){date.is_unclear ? TOKEN_UNCLEAR_DATE : TOKEN_TIME, date.proves,
                          days * 24 * 3600 * MICROSECONDS + time};
}
