#include "executor/table/name_patterns.h"

#include <fnmatch.h>
#include <strings.h>

bool name_is_covered(const char *word, const char *name) {
    size_t size = strlen(word);
    return (strncasecmp(word, name, size) == 0 && name[size] == '.') ||
           (strpbrk(word, "*?[") != NULL && fnmatch(word, name, FNM_CASEFOLD) == 0);
}

bool names_are_covered(const char *word, const struct dictionary *names) {
    bool is_any = false;
    for (size_t code = 0; !is_any && code < dictionary_count(names); code++) {
        char *name = bytes_to_text(dictionary_name(names, code));
        is_any = name_is_covered(word, name);
        free(name);
    }
    return is_any;
}
