/* What a text column's cells were, counted so that its type can be settled over all rows. */
#pragma once

#include "executor/table/text/token.h"
#include "executor/table/value.h"

/* How a column is read. Whole and other numbers are one type, as they mix freely. */
enum text_type { TYPE_UNKNOWN, TYPE_NUMBER, TYPE_BOOLEAN, TYPE_TIME, TYPE_TEXT, TYPE_COUNT };

const char *text_type_name(enum text_type type);
/* TYPE_UNKNOWN for NULL. */
enum text_type text_type_from_name(const char *name);

#define EXAMPLE_BYTES 48

struct census {
    uint64_t counts[TOKEN_CLASS_COUNT];
    uint64_t bits;    /* of the integers, those that are 0 or 1 */
    unsigned read_as; /* a bit for each type; TYPE_UNKNOWN's if gaps were read as missing */
    bool is_lenient;
    bool presumes_day_first, shows_month_first; /* of its dates */
    struct example {                            /* the first of each class */
        uint64_t line;                          /* within the partition, from 1 */
        char text[EXAMPLE_BYTES];
    } examples[TOKEN_CLASS_COUNT];
};

/* The type that reads every cell counted; TYPE_UNKNOWN if all are missing. */
enum text_type census_fitting_type(const uint64_t counts[TOKEN_CLASS_COUNT], uint64_t bits);
/* The same, but numbers or dates if most cells are. */
enum text_type census_likely_type(const uint64_t counts[TOKEN_CLASS_COUNT], uint64_t bits);
/* Whether flags say that the column holds names, so that words among numbers are no strays. */
bool column_is_lenient(const json_t *spec, const char *column);
/* A cell cut to fit, for a message. */
struct example example_make(uint64_t line, struct bytes text);
/* Sets the message for a cell that a column of `type` cannot take, with the ways out. */
bool fail_stray(const char *column, enum text_type type, enum token_class class, const char *text,
                bool is_settled, struct error *error);
/* The same for a column whose dates show that the default for 01.02.2026 may be wrong. */
bool fail_presumed_order(const char *column, struct error *error);

/* Findings hold the censuses of a share: they are added to as its partitions are read. */
struct findings_place {
    const char *file;
    uint64_t begin; /* of the partition */
};
void findings_add_census(json_t *findings, struct findings_place place, const char *column,
                         const struct census *census);
/* For a partition that does not end its file, so that later ones can be given line numbers. */
void findings_add_lines(json_t *findings, struct findings_place place, uint64_t lines);
/* `how` is "say", "warn" or "problem". Only a subject's first note is kept. Both accept NULL. */
void findings_note(json_t *findings, const char *subject, const char *how, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
bool findings_have_note(const json_t *findings, const char *subject);

/* What all findings together say of one column. */
struct verdict {
    enum text_type type;
    bool must_read_again;
    bool was_read_as_text; /* some of its cells were */
    bool spells_booleans;  /* every present cell could be one */
    struct error problem;  /* its code is ERROR_NONE if it is only a warning, or empty */
};

/* Adds the findings of the rows that come next. Under "columns" is a census for each column. */
void findings_append(json_t *findings, const json_t *later);
void census_judge(const char *column, const json_t *census, const json_t *spec,
                  struct verdict *out);
