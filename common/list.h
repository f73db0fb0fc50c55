/* Intrusive doubly linked lists. A zeroed list is empty, and a zeroed link is in no list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *previous, *next;
};

struct list {
    struct link *first, *last;
};

static inline void *link_owner(const struct link *link, size_t offset) {
    return link ? (char *)link - offset : NULL;
}

/* The object whose `member` is `link`, or NULL. */
#define LIST_ITEM(link, type, member) ((type *)link_owner(link, offsetof(type, member)))
/* Declares `item`, which the body may remove or free. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define list_each(item, list, type, member)                                                        \
    for (type *item = LIST_ITEM((list)->first, type, member), *item##_next;                        \
         item != NULL && (item##_next = LIST_ITEM(item->member.next, type, member), true);         \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

/* `link` must be in this list or in none. */
static inline bool list_has(const struct list *list, const struct link *link) {
    return link->previous != NULL || list->first == link;
}

void list_append(struct list *list, struct link *link);
void list_prepend(struct list *list, struct link *link);
void list_remove(struct list *list, struct link *link);

/* Appends or removes `link` if need be. */
static inline void list_include(struct list *list, struct link *link, bool included) {
    if (included && !list_has(list, link))
        list_append(list, link);
    else if (!included && list_has(list, link))
        list_remove(list, link);
}
