/* Options described as tables, and read from text into a JSON object under their names. */
#pragma once

#include "common/json.h"

enum option_type {
    OPTION_SWITCH,   /* true */
    OPTION_INTEGER,  /* an integer from `min` to `max` */
    OPTION_NUMBER,   /* a real from `min` to `max` */
    OPTION_DURATION, /* an integer of milliseconds, typed as 90s or 2h */
    OPTION_BYTES,    /* an integer, typed as 600M or 8G */
    OPTION_TEXT,     /* a string; one of `choices` if there are any */
    OPTION_PATH,     /* a URL, or a path on the workers' disk, which the client makes absolute */
    OPTION_UPLOAD,   /* a URL, or a file of the client's, which it uploads: see job_upload */
    OPTION_CODE,     /* FILE:NAME, a function in a file of the client's: see proto/user_code.h */
    OPTION_DOWNLOAD, /* a URL, or the client's file for the model, which the CLI checks and writes
                      */
};

enum option_traits {
    OPTION_REQUIRED = 1,
    OPTION_REPEATS = 2,   /* may be given several times; an array */
    OPTION_COMMAS = 4,    /* with OPTION_REPEATS: "a,b" is two values */
    OPTION_OPERAND = 8,   /* a command line gives it as operands, not as a flag */
    OPTION_INTERNAL = 16, /* only Copse's own clients set it, and no user sees it */
};

struct flag {
    const char *name;  /* without its dashes */
    const char *value; /* the value's name in help, such as "COL"; NULL for a switch */
    const char *help;
    enum option_type type;
    unsigned traits;
    const char *initial; /* the default as it would be typed, or NULL */
    double min, max;
    const char *choices; /* "a|b|c" */
    char letter;         /* of the short flag, or 0 */
};

/* Flags come in groups, so that commands can share them. A group ends with a zeroed entry, and a
 * list of groups with NULL. */
typedef const struct flag *const *flag_groups;

/* Every failure below is ERROR_USAGE and names the flag. */
const struct flag *flags_find(flag_groups groups, const char *name, struct error *error);
/* `text` may be NULL for a switch. A second value replaces the first unless the flag repeats. */
bool flag_set(const struct flag *flag, const char *text, json_t *values, struct error *error);
/* Checks values that came as JSON, insists on the required ones and fills in defaults. */
bool flags_complete(flag_groups groups, json_t *values, struct error *error);

/* Gets each option of a command line in turn; `text` is NULL for a bare switch. */
typedef bool flag_handler(void *context, const struct flag *flag, const char *text,
                          struct error *error);
/* Flags may follow operands; all after "--" are operands. */
bool flags_read(flag_groups groups, char *const *arguments, flag_handler *handle, void *context,
                struct error *error);
/* Reads a command line into `values`, and completes them. */
bool flags_collect(flag_groups groups, char *const *arguments, json_t *values, struct error *error);

/* Whether `wanted` stands before any "--". */
bool flags_mention(char *const *arguments, const char *wanted);
bool flags_want_help(char *const *arguments);
void flags_print_help(const char *command, const char *summary, flag_groups groups);
/* For a program's whole command line: answers --help and --version, or reports a mistake, and
 * exits; otherwise returns the values. */
json_t *flags_or_exit(const char *program, const char *summary, flag_groups groups, char **argv);
