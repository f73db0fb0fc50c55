/* Getting a share from a worker that has spooled it, instead of from storage. */
#include "common/files.h"
#include "executor/steps/functions.h"
#include "executor/steps/spooled_share.h"
#include "executor/table/spool.h"
#include "executor/table/spool_index.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define STRETCH_BYTES (4U << 20)

struct copying {
    struct task *task;
    const struct copy_arguments *arguments;
    uint32_t next_parcel;
    uint64_t bytes;
};

/* In stretches, so that the pages of a large parcel leave the process as they are written. */
static bool write_parcel(int fd, struct bytes parcel) {
    for (size_t at = 0; at < parcel.size; at += STRETCH_BYTES) {
        struct bytes stretch = {parcel.data + at, MIN(parcel.size - at, STRETCH_BYTES)};
        if (!fd_write_all(fd, stretch.data, stretch.size))
            return false;
        mapped_pages_release(stretch);
    }
    return true;
}

static bool copy_file(void *context, const char *path, struct error *error) {
    struct copying *copying = context;
    struct bytes parcel;
    if (!task_fetch_parcel(copying->task, copying->arguments->address, copying->arguments->run,
                           copying->next_parcel++, &parcel, error))
        return false;
    copying->bytes += parcel.size;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = (fd >= 0 && write_parcel(fd, parcel)) ||
              fail_errno(error, "write to the worker's scratch folder (see --scratch): %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool copy_step(struct task *task, const struct copy_arguments *arguments, struct error *error) {
    struct copying copying = {task, arguments};
    if (share_files_visit(task_scratch(task), arguments->number, spec_set_count(task_spec(task)),
                          copy_file, &copying, error))
        return spooled_share_deliver(task, arguments->number, copying.bytes, error);
    /* The executor has yet to see whether scratch is full, so only then does the rest stay. */
    if (error->code == ERROR_WORKER_LOST)
        share_files_remove(task_scratch(task), arguments->number);
    return false;
}
