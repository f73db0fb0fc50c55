/* The executor's side of parcels. The worker's daemon holds the files and moves them. */
#include "executor/executor.h"

#include "common/text.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct bytes mapped; /* the parcel that was fetched last */
static unsigned long long offers;

uint64_t task_run(const struct task *task) {
    return task->terms.run;
}

bool task_offer_parcel(struct task *task, uint32_t number, const char *path, struct error *error) {
    assert(number < PARCELS_PER_RUN_MAX);
    /* The daemon removes files in the background, so a parcel needs a name that is never reused. */
    char *own_path =
        xasprintf(PARCEL_FILE, task->scratch, (unsigned long long)task->terms.run, ++offers);
    struct stat status;
    bool ok = stat(path, &status) == 0 && rename(path, own_path) == 0;
    if (ok)
        line_send(&(struct message){MSG_OFFER, .offer = {.number = number,
                                                         .size = (uint64_t)status.st_size,
                                                         .path = bytes_of_text(own_path)}});
    else
        error_set_errno(error, "cannot write to %s", task->scratch);
    free(own_path);
    return ok;
}

bool task_lend_parcel(uint32_t number, const char *path, struct error *error) {
    assert(number < PARCELS_PER_RUN_MAX);
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_errno(error, "cannot read %s", path);
    line_send(&(struct message){MSG_OFFER, .offer = {.number = number,
                                                     .size = (uint64_t)status.st_size,
                                                     .path = bytes_of_text(path),
                                                     .is_lent = true}});
    return true;
}

void parcel_unmap(void) {
    if (mapped.size > 0)
        munmap((void *)mapped.data, mapped.size);
    mapped = (struct bytes){0};
}

static bool map_parcel(const struct msg_fetched *fetched, struct error *error) {
    if (fetched->size == 0) {
        static const uint64_t nothing;
        mapped = (struct bytes){(const uint8_t *)&nothing, 0};
        return true;
    }
    char *path = bytes_to_text(fetched->text);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *data = fd < 0 ? MAP_FAILED : mmap(NULL, fetched->size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        error_set_errno(error, "cannot read %s", path);
    else
        mapped = (struct bytes){data, fetched->size};
    if (fd >= 0)
        close(fd);
    free(path);
    return data != MAP_FAILED;
}

bool task_fetch_parcel(struct task *task, const char *address, uint64_t run, uint32_t number,
                       struct bytes *out, struct error *error) {
    assert(number < PARCELS_PER_RUN_MAX);
    parcel_unmap();
    line_send(&(struct message){
        MSG_FETCH, .fetch = {.run = run, .number = number, .address = bytes_of_text(address)}});
    /* The daemon gives up on a silent peer, and this process ends with the daemon. */
    struct message answer = {0};
    while (answer.kind != MSG_FETCHED)
        line_receive(&answer, -1);
    if (answer.fetched.code != ERROR_NONE)
        return fail_as(error, (enum error_code)answer.fetched.code,
                       "worker %s cannot fetch rows from the worker at %s: %.*s", task->worker_name,
                       address, BYTES_ARG(answer.fetched.text));
    bool ok = map_parcel(&answer.fetched, error);
    *out = mapped;
    return ok;
}

void task_withdraw_parcels(struct task *task) {
    line_send(&(struct message){MSG_WITHDRAW, .withdraw = {task->terms.run}});
}
