#include "executor/store/aws_profile.h"

#include "common/alloc.h"
#include "common/files.h"
#include "common/text.h"
#include "executor/store/location.h"

#include <ctype.h>
#include <string.h>

#define PROFILE_FILE_BYTES_MAX (4 << 20)

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t size = strlen(text); size > 0 && isspace((unsigned char)text[size - 1]);)
        text[--size] = '\0';
    return text;
}

/* A section is called [KIND NAME] or, in the file of credentials, [NAME]. */
static void read_section(char *text, const char *kind, const char *name, json_t *settings) {
    bool inside = false;
    size_t nested_below = SIZE_MAX;
    for (char *line; (line = strsep(&text, "\n")) != NULL;) {
        size_t indent = strspn(line, " \t");
        line = trim(line);
        /* "s3 =" with no value opens a group of indented settings, which are not ours. */
        if (*line == '\0' || *line == '#' || *line == ';' || indent > nested_below)
            continue;
        nested_below = SIZE_MAX;
        if (*line == '[') {
            line++;
            char *section = trim(strsep(&line, "]"));
            bool has_kind = text_starts_with(section, kind);
            inside = strcmp(has_kind ? trim(section + strlen(kind)) : section, name) == 0;
            continue;
        }
        char *key = trim(strsep(&line, "="));
        for (char *letter = key; *letter != '\0'; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        if (line == NULL || *(line = trim(line)) == '\0')
            nested_below = indent;
        else if (inside)
            json_object_set_new(settings, key, json_string(line));
    }
}

static json_t *read_settings(const char *kind, const char *name) {
    static const char *const files[][2] = {{"AWS_CONFIG_FILE", "config"},
                                           {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}};
    json_t *settings = json_object();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *named = setting(files[i][0]), *home = setting("HOME");
        char *path =
            named ? xstrdup(named) : xasprintf("%s/.aws/%s", home ? home : "", files[i][1]);
        struct buffer text = {0};
        struct error absent;
        if (file_read(path, PROFILE_FILE_BYTES_MAX, &text, &absent))
            read_section(buffer_text(&text), kind, name, settings);
        buffer_free(&text);
        free(path);
    }
    return settings;
}

json_t *aws_profile_read(const char *name) {
    return read_settings("profile ", name);
}

json_t *aws_sso_session_read(const char *name) {
    return read_settings("sso-session ", name);
}
