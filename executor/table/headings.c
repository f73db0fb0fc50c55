#include "executor/table/headings.h"

#include "common/text.h"

#include <ctype.h>

static char *fold_case(const char *name) {
    char *folded = xstrdup(name);
    for (char *at = folded; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return folded;
}

void heading_index_build(struct heading_index *index, const struct heading *headings,
                         size_t count) {
    heading_index_free(index);
    *index = (struct heading_index){json_object(), json_object()};
    for (size_t i = count; i-- > 0;) {
        char *folded = fold_case(headings[i].name);
        bool is_shared = json_object_get(index->folded, folded) != NULL;
        json_object_set_new_nocheck(index->exact, headings[i].name, json_integer((json_int_t)i));
        json_object_set_new_nocheck(index->folded, folded,
                                    json_integer(is_shared ? -1 : (json_int_t)i));
        free(folded);
    }
}

size_t heading_index_exact(const struct heading_index *index, const char *name) {
    return (size_t)json_get_int(index->exact, name, -1);
}

size_t heading_index_find(const struct heading_index *index, const char *name) {
    size_t position = heading_index_exact(index, name);
    if (position != NO_HEADING)
        return position;
    char *folded = fold_case(name);
    position = (size_t)json_get_int(index->folded, folded, -1);
    free(folded);
    return position;
}

void heading_index_free(struct heading_index *index) {
    json_decref(index->exact);
    json_decref(index->folded);
}

size_t invented_name_number(const char *name) {
    int64_t number;
    bool is_numbered = name[0] == 'f' && isdigit((unsigned char)name[1]) &&
                       (name[1] != '0' || name[2] == '\0') && text_to_integer(name + 1, &number);
    return is_numbered ? (size_t)number : SIZE_MAX;
}
