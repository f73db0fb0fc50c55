#include "scheduler/graph/model.h"

bool task_goes_before(const struct task *a, const struct task *b) {
    if (a->priority != b->priority)
        return a->priority > b->priority;
    return a->tier != b->tier ? a->tier < b->tier : a->id < b->id;
}

/* Places count from 1, so that 0 can mean the list. */
static struct task **slot(const struct ready_set *set, size_t place) {
    return &set->heap.items[place - 1];
}

static void put(struct ready_set *set, size_t place, struct task *task) {
    *slot(set, place) = task;
    task->heap_place = (uint32_t)place;
}

static void sift(struct ready_set *set, size_t place, struct task *task) {
    for (; place > 1 && task_goes_before(task, *slot(set, place / 2)); place /= 2)
        put(set, place, *slot(set, place / 2));
    for (size_t child; (child = 2 * place) <= set->heap.count; place = child) {
        if (child < set->heap.count && task_goes_before(*slot(set, child + 1), *slot(set, child)))
            child++;
        if (!task_goes_before(*slot(set, child), task))
            break;
        put(set, place, *slot(set, child));
    }
    put(set, place, task);
}

void ready_add(struct ready_set *set, struct task *task) {
    const struct task *last = LIST_ITEM(set->in_order.last, struct task, in_order);
    if (last == NULL || task_goes_before(last, task)) {
        list_append(&set->in_order, &task->in_order);
    } else {
        array_push(&set->heap, task);
        sift(set, set->heap.count, task);
    }
    set->count++;
    set->consumers += task->tier == TIER_CONSUMER;
}

void ready_remove(struct ready_set *set, struct task *task) {
    if (task->heap_place == 0) {
        list_remove(&set->in_order, &task->in_order);
    } else {
        struct task *last = array_pop(&set->heap);
        if (last != task)
            sift(set, task->heap_place, last);
        task->heap_place = 0;
    }
    set->count--;
    set->consumers -= task->tier == TIER_CONSUMER;
}

struct task *ready_first(const struct ready_set *set) {
    struct task *listed = LIST_ITEM(set->in_order.first, struct task, in_order);
    if (set->heap.count == 0 || (listed != NULL && task_goes_before(listed, *slot(set, 1))))
        return listed;
    return *slot(set, 1);
}
