#include "common/flags.h"

#include "common/alloc.h"
#include "common/output.h"
#include "common/text.h"
#include "common/version.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_FLAG(item, groups)                                                                    \
    for (flag_groups group = (groups); *group != NULL; group++)                                    \
        for (const struct flag *item = *group; item->name != NULL; item++)
// NOLINTEND(bugprone-macro-parentheses)

/* The flag as help shows it. */
static struct short_text spelling(const struct flag *flag) {
    struct short_text out;
    bool operand = flag->traits & OPTION_OPERAND;
    snprintf(out.text, sizeof(out.text), operand ? "%s" : "--%s",
             operand ? flag->value : flag->name);
    return out;
}

const struct flag *flags_find(flag_groups groups, const char *name, struct error *error) {
    struct nearest nearest = {.wanted = name};
    EACH_FLAG (flag, groups) {
        if (strcmp(flag->name, name) == 0)
            return flag;
        if (!(flag->traits & (OPTION_OPERAND | OPTION_INTERNAL)))
            nearest_offer(&nearest, flag->name);
    }
    if (nearest.best != NULL)
        error_set(error, ERROR_USAGE, "unknown option --%s; did you mean --%s?", name,
                  nearest.best);
    else
        error_set(error, ERROR_USAGE, "unknown option --%s", name);
    return NULL;
}

/* The choice that `text` names in any letter case, or NULL. */
static json_t *find_choice(const char *choices, const char *text) {
    for (size_t size; *choices != '\0'; choices += size + (choices[size] == '|')) {
        size = strcspn(choices, "|");
        if (size == strlen(text) && strncasecmp(choices, text, size) == 0)
            return json_stringn(choices, size);
    }
    return NULL;
}

/* NULL if the text is not of the flag's type. */
static json_t *convert(const struct flag *flag, const char *text) {
    int64_t integer;
    uint64_t amount;
    double number;
    switch (flag->type) {
    case OPTION_SWITCH:
        if (text == NULL || strcasecmp(text, "true") == 0)
            return json_true();
        return strcasecmp(text, "false") == 0 ? json_false() : NULL;
    case OPTION_INTEGER:
        if (text_to_integer(text, &integer))
            return json_integer(integer);
        /* 1e6 is a whole number too. */
        if (!text_to_number(text, &number) || number < -0x1p53 || number > 0x1p53)
            return NULL;
        return number == (double)(int64_t)number ? json_integer((int64_t)number) : NULL;
    case OPTION_NUMBER: return text_to_number(text, &number) ? json_real(number) : NULL;
    case OPTION_DURATION:
        return text_to_duration_ms(text, &amount) ? json_integer((int64_t)amount) : NULL;
    case OPTION_BYTES: return text_to_bytes(text, &amount) ? json_integer((int64_t)amount) : NULL;
    default: return flag->choices ? find_choice(flag->choices, text) : json_string(text);
    }
}

static bool is_valid(const struct flag *flag, const json_t *value) {
    double number = json_number_value(value);
    bool in_range = number >= flag->min && (number <= flag->max || flag->max == 0);
    switch (flag->type) {
    case OPTION_SWITCH: return json_is_boolean(value);
    case OPTION_NUMBER: return json_is_number(value) && in_range;
    case OPTION_INTEGER:
    case OPTION_DURATION:
    case OPTION_BYTES: return json_is_integer(value) && in_range;
    case OPTION_TEXT: break;
    default: return json_string_length(value) > 0;
    }
    if (!json_is_string(value) || flag->choices == NULL)
        return json_is_string(value);
    json_t *choice = find_choice(flag->choices, json_string_value(value));
    bool same = json_equal(choice, value);
    json_decref(choice);
    return same;
}

static bool refuse_value(const struct flag *flag, const char *text, struct error *error) {
    char *wanted;
    switch (flag->type) {
    case OPTION_SWITCH: wanted = xstrdup("true, false or no value"); break;
    case OPTION_INTEGER:
        wanted = xasprintf("a whole number from %.0f to %.0f", flag->min, flag->max);
        break;
    case OPTION_NUMBER: wanted = xasprintf("a number from %g to %g", flag->min, flag->max); break;
    case OPTION_DURATION: wanted = xstrdup("a time such as 90s, 15m or 2h"); break;
    case OPTION_BYTES:
        wanted = xasprintf("a size such as 600M or 8G, from %s", format_bytes(flag->min).text);
        break;
    default: wanted = xstrdup(flag->choices ? flag->choices : "UTF-8 text that is not empty");
    }
    error_set(error, ERROR_USAGE, "%s takes %s, not \"%.80s\"", spelling(flag).text, wanted, text);
    free(wanted);
    return false;
}

static bool set_one(const struct flag *flag, const char *text, json_t *values,
                    struct error *error) {
    json_t *value = convert(flag, text);
    if (value == NULL || !is_valid(flag, value)) {
        json_decref(value);
        return refuse_value(flag, text, error);
    }
    if (!(flag->traits & OPTION_REPEATS))
        return json_object_set_new(values, flag->name, value) == 0;
    if (json_object_get(values, flag->name) == NULL)
        json_object_set_new(values, flag->name, json_array());
    return json_array_append_new(json_object_get(values, flag->name), value) == 0;
}

bool flag_set(const struct flag *flag, const char *text, json_t *values, struct error *error) {
    if (text == NULL && flag->type != OPTION_SWITCH)
        return fail_usage(error, "%s needs a value: %s", spelling(flag).text, flag->value);
    if (text == NULL || !(flag->traits & OPTION_COMMAS))
        return set_one(flag, text, values, error);
    /* "a, b" is a and b; "a\,b" is one name with a comma in it. */
    struct buffer item = {0};
    bool ok = true;
    for (const char *at = text; ok; at++) {
        if (*at != ',' && *at != '\0') {
            at += at[0] == '\\' && at[1] == ',';
            buffer_append(&item, at, 1);
            continue;
        }
        if (item.size > 0 || at == text)
            ok = set_one(flag, buffer_text(&item), values, error);
        if (*at == '\0')
            break;
        item.size = 0;
        at += strspn(at + 1, " ");
    }
    buffer_free(&item);
    return ok;
}

static bool check_given(const struct flag *flag, const json_t *given, struct error *error) {
    bool repeats = flag->traits & OPTION_REPEATS;
    bool ok = repeats ? json_array_size(given) > 0 : is_valid(flag, given);
    for (size_t i = 0; ok && repeats && i < json_array_size(given); i++)
        ok = is_valid(flag, json_array_get(given, i));
    return ok || fail_usage(error, "%s has a value of the wrong kind", spelling(flag).text);
}

bool flags_complete(flag_groups groups, json_t *values, struct error *error) {
    const char *name;
    json_t *given;
    json_object_foreach (values, name, given) {
        const struct flag *flag = flags_find(groups, name, error);
        if (flag == NULL || !check_given(flag, given, error))
            return false;
    }
    EACH_FLAG (flag, groups) {
        if (json_object_get(values, flag->name) != NULL)
            continue;
        if (flag->traits & OPTION_REQUIRED)
            return fail_usage(error, "%s is required: %s", spelling(flag).text, flag->help);
        if (flag->initial != NULL && !flag_set(flag, flag->initial, values, error))
            return false;
    }
    return true;
}

/* The flag that takes the `position`th operand. */
static const struct flag *find_operand(flag_groups groups, size_t position) {
    EACH_FLAG (flag, groups)
        if ((flag->traits & OPTION_OPERAND) && ((flag->traits & OPTION_REPEATS) || position-- == 0))
            return flag;
    return NULL;
}

/* Finds the flag that "--name", "--name=text", "-p" or "-ptext" means. */
static const struct flag *find_typed(flag_groups groups, const char *typed, const char **text,
                                     struct error *error) {
    if (typed[1] != '-') {
        *text = typed[2] != '\0' ? typed + 2 : NULL;
        EACH_FLAG (flag, groups)
            if (flag->letter == typed[1])
                return flag;
        error_set(error, ERROR_USAGE, "unknown option %.40s", typed);
        return NULL;
    }
    size_t size = strcspn(typed + 2, "=");
    *text = typed[2 + size] == '=' ? typed + 3 + size : NULL;
    char *name = xstrndup(typed + 2, size);
    const struct flag *flag = flags_find(groups, name, error);
    bool is_internal = flag != NULL && (flag->traits & OPTION_INTERNAL);
    if (is_internal)
        error_set(error, ERROR_USAGE, "unknown option --%s", name);
    free(name);
    return is_internal ? NULL : flag;
}

bool flags_read(flag_groups groups, char *const *arguments, flag_handler *handle, void *context,
                struct error *error) {
    size_t operands = 0;
    bool flags_ended = false;
    for (char *const *at = arguments; *at != NULL; at++) {
        const char *text = *at;
        const struct flag *flag;
        if (!flags_ended && strcmp(*at, "--") == 0) {
            flags_ended = true;
            continue;
        }
        if (flags_ended || text[0] != '-' || text[1] == '\0') {
            if ((flag = find_operand(groups, operands++)) == NULL)
                return fail_usage(error, "unexpected operand \"%.80s\"", text);
        } else if ((flag = find_typed(groups, *at, &text, error)) == NULL) {
            return false;
        } else if (text == NULL && flag->type != OPTION_SWITCH && at[1] != NULL &&
                   !text_starts_with(at[1], "--")) {
            text = *++at;
        }
        if (!handle(context, flag, text, error))
            return false;
    }
    return true;
}

bool flags_mention(char *const *arguments, const char *wanted) {
    for (; *arguments != NULL && strcmp(*arguments, "--") != 0; arguments++)
        if (strcmp(*arguments, wanted) == 0)
            return true;
    return false;
}

bool flags_want_help(char *const *arguments) {
    return flags_mention(arguments, "--help") || flags_mention(arguments, "-h");
}

void flags_print_help(const char *command, const char *summary, flag_groups groups) {
    printf("%s.\n\nUsage: %s", summary, command);
    EACH_FLAG (flag, groups) {
        if (flag->traits & OPTION_OPERAND)
            printf(" %s%s", flag->value, flag->traits & OPTION_REPEATS ? "..." : "");
        else if (flag->traits & OPTION_REQUIRED)
            printf(" --%s %s", flag->name, flag->value);
    }
    puts(" [OPTION]...");
    EACH_FLAG (flag, groups) {
        if (flag->traits & OPTION_INTERNAL)
            continue;
        bool has_value = flag->value != NULL && !(flag->traits & OPTION_OPERAND);
        printf("%s  ", flag == *group ? "\n" : "");
        int width = flag->letter ? printf("-%c, ", flag->letter) : 0;
        width += printf("%s %s", spelling(flag).text, has_value ? flag->value : "");
        printf("%*s%s", width < 23 ? 24 - width : 2, "", flag->help);
        if (flag->choices != NULL)
            printf(" [%s]", flag->choices);
        if (flag->initial != NULL)
            printf(" (default: %s)", flag->initial);
        putchar('\n');
    }
}

static bool collect(void *values, const struct flag *flag, const char *text, struct error *error) {
    return flag_set(flag, text, values, error);
}

bool flags_collect(flag_groups groups, char *const *arguments, json_t *values,
                   struct error *error) {
    return flags_read(groups, arguments, collect, values, error) &&
           flags_complete(groups, values, error);
}

json_t *flags_or_exit(const char *program, const char *summary, flag_groups groups, char **argv) {
    if (flags_want_help(argv + 1)) {
        flags_print_help(program, summary, groups);
        exit(output_exit_status(program));
    }
    if (flags_mention(argv + 1, "--version")) {
        printf("%s %s\n", program, COPSE_RELEASE);
        exit(output_exit_status(program));
    }
    struct error error;
    json_t *values = json_object();
    if (flags_collect(groups, argv + 1, values, &error))
        return values;
    json_decref(values);
    print_inert(stderr, "%s: %s", program, error.message);
    exit(2);
}
