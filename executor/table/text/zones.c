#include "executor/table/text/zones.h"

#include "common/alloc.h"
#include "executor/table/arrow_text.h"

#include <string.h>

#define MICROSECONDS 1000000LL

/* Abbreviations name an offset, not a place. CST, IST, BST and AST name several, so are left out.
 */
static const struct {
    const char *name;
    int minutes;
} abbreviations[] = {
    {"WET", 0},    {"WEST", 60},  {"CET", 60},   {"CEST", 120},  {"EET", 120},   {"EEST", 180},
    {"MSK", 180},  {"SAST", 120}, {"HKT", 480},  {"SGT", 480},   {"JST", 540},   {"KST", 540},
    {"AWST", 480}, {"ACST", 570}, {"ACDT", 630}, {"AEST", 600},  {"AEDT", 660},  {"NZST", 720},
    {"NZDT", 780}, {"EST", -300}, {"EDT", -240}, {"CDT", -300},  {"MST", -420},  {"MDT", -360},
    {"PST", -480}, {"PDT", -420}, {"HST", -600}, {"AKST", -540}, {"AKDT", -480},
};

bool zone_to_utc(struct bytes zone, int64_t *time) {
    for (size_t i = 0; i < COUNT_OF(abbreviations); i++) {
        if (bytes_equal(zone, bytes_of_text(abbreviations[i].name))) {
            *time -= abbreviations[i].minutes * 60 * MICROSECONDS;
            return true;
        }
    }
    int64_t local_seconds = *time / MICROSECONDS - (*time % MICROSECONDS < 0), offset_seconds;
    if (zone.size == 0 || memchr(zone.data, '/', zone.size) == NULL ||
        !arrow_zone_offset(zone, local_seconds, &offset_seconds))
        return false;
    *time -= offset_seconds * MICROSECONDS;
    return true;
}
