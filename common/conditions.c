#include "common/conditions.h"

#include "common/buffer.h"
#include "common/text.h"

#include <strings.h>

#define SPACES " \t\n"
#define QUOTES "\"'`"

enum { DEPTH_MAX = 64, CONDITIONS_MAX = 10000 };
enum { ORDER_PRESENT = ORDER_LESS | ORDER_EQUAL | ORDER_GREATER };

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

struct parser {
    const char *at;
    const struct column_lookup *columns; /* NULL: no name starts with "not " or a bracket */
    struct conditions *out;
    int depth, open_brackets;
};

static const char *after_spaces(const char *at) {
    return at + strspn(at, SPACES);
}

static bool take_word(const char **text, const char *word) {
    const char *at = after_spaces(*text);
    size_t size = strlen(word);
    bool is_there = strncasecmp(at, word, size) == 0 && strchr(SPACES "()", at[size]) != NULL;
    *text = is_there ? at + size : *text;
    return is_there;
}

static bool take_mark(const char **text, char mark) {
    bool is_there = *after_spaces(*text) == mark;
    *text = is_there ? after_spaces(*text) + 1 : *text;
    return is_there;
}

static bool is_quote(char character) {
    return character != '\0' && strchr(QUOTES, character) != NULL;
}

/* A doubled quote is itself. NULL if it is not closed. */
static char *take_quoted(const char **text) {
    const char *at = *text + 1, quote = **text;
    struct buffer taken = {0};
    for (; *at != '\0' && (*at != quote || at[1] == quote); at += *at == quote ? 2 : 1)
        buffer_append(&taken, at, 1);
    char *copy = *at == quote ? xstrdup(buffer_text(&taken)) : NULL;
    *text = at + (*at == quote);
    buffer_free(&taken);
    return copy;
}

/* NULL if nothing is left of it. */
static char *trimmed_copy(const char *start, const char *end) {
    while (end > start && strchr(SPACES, end[-1]) != NULL)
        end--;
    return end > start ? xstrndup(start, (size_t)(end - start)) : NULL;
}

static bool ends_bare_text(const char *at) {
    return strchr("<>=!&|", *at) != NULL || word_follows(at, "and") || word_follows(at, "or");
}

static bool ends_condition(const char *at) {
    return strchr(")", *after_spaces(at)) != NULL || take_word(&at, "and") || take_word(&at, "or");
}

/* Within brackets, one that the value has not opened itself is not part of it. */
static char *take_value(struct parser *parser) {
    const char *start = parser->at = after_spaces(parser->at), *at = start;
    if (is_quote(*at))
        return take_quoted(&parser->at);
    for (int own = 0; !ends_bare_text(at); at++)
        if ((own += (*at == '(') - (*at == ')')) < 0 && parser->open_brackets > 0)
            break;
    parser->at = at;
    return trimmed_copy(start, at);
}

static char *take_listed_value(const char **text) {
    const char *start = *text = after_spaces(*text);
    if (is_quote(*start))
        return take_quoted(text);
    *text += strcspn(start, ",()");
    return trimmed_copy(start, *text);
}

/* "is null", "is not null", "in (...)" or "not in (...)". */
struct wordy_test {
    bool is_negated;
    ARRAY(char *) values; /* none for a test of null */
};

static void wordy_test_free(struct wordy_test *test) {
    array_each (value, &test->values)
        free(*value);
    array_free(&test->values);
}

static bool take_list(const char **text, struct wordy_test *out) {
    if (!take_word(text, "in") || !take_mark(text, '('))
        return false;
    for (char *value; (value = take_listed_value(text)) != NULL;) {
        array_push(&out->values, value);
        if (!take_mark(text, ','))
            return take_mark(text, ')');
    }
    return false;
}

/* Takes nothing unless the condition ends with it, since a name may hold such words too. */
static bool take_wordy_test(const char **text, struct wordy_test *out) {
    const char *at = *text;
    bool is_of_null = take_word(&at, "is");
    *out = (struct wordy_test){take_word(&at, "not")};
    bool ok = (is_of_null ? take_word(&at, "null") : take_list(&at, out)) && ends_condition(at);
    if (ok)
        *text = at;
    else
        wordy_test_free(out);
    return ok;
}

static bool wordy_test_follows(const char *at) {
    struct wordy_test test = {0};
    bool follows = *at != '\0' && strchr(SPACES, *at) != NULL && take_wordy_test(&at, &test);
    if (follows)
        wordy_test_free(&test);
    return follows;
}

static char *take_column(const char **text) {
    const char *start = *text = after_spaces(*text);
    if (is_quote(*start))
        return take_quoted(text);
    while (!ends_bare_text(*text) && !wordy_test_follows(*text))
        *text = strchr(SPACES, **text) != NULL ? after_spaces(*text) : *text + 1;
    return trimmed_copy(start, *text);
}

static unsigned take_operator(const char **text) {
    *text = after_spaces(*text);
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (text_starts_with(*text, operators[i].text)) {
            *text += strlen(operators[i].text);
            return operators[i].passes;
        }
    }
    return 0;
}

static struct clause add_condition(struct parser *parser, const char *column, const char *value,
                                   unsigned passes, bool is_negated) {
    unsigned outcomes = ORDER_PRESENT | (value == NULL ? ORDER_MISSING : 0);
    array_push(&parser->out->all, (struct condition){xstrdup(column), value ? xstrdup(value) : NULL,
                                                     is_negated ? passes ^ outcomes : passes});
    return (struct clause){CLAUSE_CONDITION, parser->out->all.count - 1};
}

static struct clause add_wordy_test(struct parser *parser, const char *column,
                                    const struct wordy_test *test, bool is_negated) {
    is_negated ^= test->is_negated;
    if (test->values.count == 0)
        return add_condition(parser, column, NULL, ORDER_MISSING, is_negated);
    struct clause list = {is_negated ? CLAUSE_ALL : CLAUSE_ANY};
    array_each (value, &test->values)
        array_push(&list.parts, add_condition(parser, column, *value, ORDER_EQUAL, is_negated));
    return list;
}

static bool parse_condition(struct parser *parser, bool is_negated, struct clause *out) {
    char *column = take_column(&parser->at), *value = NULL;
    struct wordy_test test = {0};
    unsigned passes;
    bool ok = column != NULL;
    if (ok && take_wordy_test(&parser->at, &test))
        *out = add_wordy_test(parser, column, &test, is_negated);
    else if ((ok = ok && (passes = take_operator(&parser->at)) && (value = take_value(parser))))
        *out = add_condition(parser, column, value, passes, is_negated);
    wordy_test_free(&test);
    free(column);
    free(value);
    return ok && parser->out->all.count <= CONDITIONS_MAX;
}

/* Release 0.1 knew neither "not" nor brackets, and so took "(net) price" for a name. */
static bool starts_with_column(struct parser *parser) {
    const char *at = parser->at;
    char *name = take_column(&at);
    bool could_be = name != NULL && take_operator(&at) != 0;
    bool is = could_be && parser->columns && parser->columns->has(parser->columns->context, name);
    parser->out->depends_on_columns |= could_be;
    free(name);
    return is;
}

static bool parse_joined(struct parser *parser, bool is_or, bool is_negated, struct clause *out);

static bool parse_operand(struct parser *parser, bool is_negated, struct clause *out) {
    const char *rest = parser->at;
    bool is_not = take_word(&rest, "not") && take_operator(&(const char *){rest}) == 0;
    rest = is_not ? rest : parser->at;
    if (!(is_not || take_mark(&rest, '(')) || starts_with_column(parser))
        return parse_condition(parser, is_negated, out);
    parser->at = rest;
    parser->open_brackets += !is_not;
    bool ok = ++parser->depth <= DEPTH_MAX &&
              (is_not ? parse_operand(parser, !is_negated, out)
                      : parse_joined(parser, true, is_negated, out) && take_mark(&parser->at, ')'));
    parser->open_brackets -= !is_not;
    parser->depth--;
    return ok;
}

/* Operands joined by "and", or such groups joined by "or". */
static bool parse_joined(struct parser *parser, bool is_or, bool is_negated, struct clause *out) {
    bool ok;
    *out = (struct clause){is_or != is_negated ? CLAUSE_ANY : CLAUSE_ALL};
    do {
        struct clause part = {0};
        ok = is_or ? parse_joined(parser, false, is_negated, &part)
                   : parse_operand(parser, is_negated, &part);
        array_push(&out->parts, part);
    } while (ok && take_word(&parser->at, is_or ? "or" : "and"));
    return ok;
}

static bool parse_all(const char *text, const struct column_lookup *columns,
                      struct conditions *out) {
    struct parser parser = {text, columns, out};
    conditions_free(out);
    return text == NULL ||
           (parse_joined(&parser, true, false, &out->whole) && *after_spaces(parser.at) == '\0');
}

static bool has_any(const void *context, const char *name) {
    (void)context, (void)name;
    return true;
}

bool conditions_parse(const char *flag, const char *text, const struct column_lookup *columns,
                      struct conditions *out, struct error *error) {
    if (parse_all(text, columns, out) ||
        (columns == NULL && parse_all(text, &(struct column_lookup){has_any}, out)))
        return true;
    return fail_usage(
        error,
        "--%s \"%.500s\": write COLUMN OP VALUE with one of = != < <= > >=, COLUMN in "
        "(A, B) or COLUMN is null, and join up to %s of them with \"and\", \"or\", "
        "\"not\" and brackets %d deep, as in \"day >= 2026-01-01 and country = 'NO'\"",
        flag, text, format_count(CONDITIONS_MAX).text, DEPTH_MAX);
}

static void clause_free(struct clause *clause) {
    array_each (part, &clause->parts)
        clause_free(part);
    array_free(&clause->parts);
}

void conditions_free(struct conditions *conditions) {
    array_each (condition, &conditions->all) {
        free(condition->column);
        free(condition->value);
    }
    array_free(&conditions->all);
    clause_free(&conditions->whole);
    *conditions = (struct conditions){0};
}

static bool clause_excludes(const struct conditions *conditions, const struct clause *clause,
                            bool (*excludes)(const void *, const struct condition *),
                            const void *context) {
    if (clause->kind == CLAUSE_CONDITION)
        return excludes(context, &conditions->all.items[clause->condition]);
    bool decides = clause->kind == CLAUSE_ALL;
    array_each (part, &clause->parts)
        if (clause_excludes(conditions, part, excludes, context) == decides)
            return decides;
    return !decides;
}

bool conditions_exclude(const struct conditions *conditions,
                        bool (*excludes)(const void *context, const struct condition *condition),
                        const void *context) {
    return clause_excludes(conditions, &conditions->whole, excludes, context);
}
