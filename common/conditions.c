#include "common/conditions.h"

#include "common/buffer.h"
#include "common/text.h"

#include <strings.h>

#define SPACES " \t\n"

static const struct {
    const char *text;
    unsigned passes;
} operators[] = {
    {"<=", ORDER_LESS | ORDER_EQUAL},
    {">=", ORDER_GREATER | ORDER_EQUAL},
    {"!=", ORDER_LESS | ORDER_GREATER},
    {"<>", ORDER_LESS | ORDER_GREATER},
    {"==", ORDER_EQUAL},
    {"=", ORDER_EQUAL},
    {"<", ORDER_LESS},
    {">", ORDER_GREATER},
};

/* Whether `at` is a space and then the whole word. */
static bool word_follows(const char *at, const char *word) {
    size_t spaces = strspn(at, SPACES), size = strlen(word);
    return spaces > 0 && strncasecmp(at + spaces, word, size) == 0 &&
           strchr(SPACES, at[spaces + size]);
}

/* Text in quotes, where a doubled one is itself, or bare text up to an operator or a joining word.
 * NULL if there is none. */
static char *take_text(const char **text) {
    const char *at = *text + strspn(*text, SPACES);
    struct buffer taken = {0};
    bool ok;
    if (*at != '\0' && strchr("\"'`", *at) != NULL) {
        char quote = *at++;
        for (; *at != '\0' && (*at != quote || at[1] == quote); at += *at == quote ? 2 : 1)
            buffer_append(&taken, at, 1);
        ok = *at == quote;
        at += ok;
    } else {
        const char *start = at;
        while (*at != '\0' && !strchr("<>=!&|", *at) && !word_follows(at, "and") &&
               !word_follows(at, "or"))
            at++;
        while (at > start && strchr(SPACES, at[-1]) != NULL)
            at--;
        buffer_append(&taken, start, (size_t)(at - start));
        ok = at > start;
    }
    *text = at;
    char *copy = ok ? xstrdup(buffer_text(&taken)) : NULL;
    buffer_free(&taken);
    return copy;
}

static unsigned take_operator(const char **text) {
    *text += strspn(*text, SPACES);
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (text_starts_with(*text, operators[i].text)) {
            *text += strlen(operators[i].text);
            return operators[i].passes;
        }
    }
    return 0;
}

bool conditions_parse(const char *flag, const char *text, struct conditions *out,
                      struct error *error) {
    for (const char *at = text; at != NULL;) {
        struct condition condition = {.column = take_text(&at)};
        condition.passes = take_operator(&at);
        condition.value = take_text(&at);
        array_push(&out->all, condition);
        bool has_more = word_follows(at, "and");
        at += strspn(at, SPACES);
        if (condition.column == NULL || condition.passes == 0 || condition.value == NULL ||
            (!has_more && *at != '\0'))
            return fail_usage(
                error,
                "--%s \"%s\": write COLUMN OP VALUE with one of = != < <= > >=, "
                "and join several with \"and\", as in \"day >= 2026-01-01 and country = 'NO'\"",
                flag, text);
        at = has_more ? at + strlen("and") : NULL;
    }
    return true;
}

void conditions_free(struct conditions *conditions) {
    array_each (condition, &conditions->all) {
        free(condition->column);
        free(condition->value);
    }
    array_free(&conditions->all);
}
