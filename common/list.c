#include "common/list.h"

void list_append(struct list *list, struct link *link) {
    *link = (struct link){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

void list_prepend(struct list *list, struct link *link) {
    *link = (struct link){.next = list->first};
    *(list->first ? &list->first->previous : &list->last) = link;
    list->first = link;
}

void list_remove(struct list *list, struct link *link) {
    *(list->first == link ? &list->first : &link->previous->next) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    *link = (struct link){0};
}
