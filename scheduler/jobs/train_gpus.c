/* Training on GPUs. A worker loads as ever, and its rows are then portioned among a rank for each.
 */
#include "proto/job_options.h"
#include "scheduler/jobs/train.h"

#include <sys/param.h>

/* A rank must have rows to train on, even after --valid-fraction has taken its share. */
#define RANK_ROWS_MIN 256

uint32_t holder_rank_count(const struct job *job, const struct holder *holder) {
    size_t count;
    const struct job_worker *worker = &job_workers(job, &count)[worker_index(job, holder->worker)];
    uint32_t most = spec_wants_gpus(job_spec(job)) ? MIN(worker->gpus, worker->threads) : 1;
    return holder->rows == 0 ? 0 : MIN(most, MAX(holder->rows / RANK_ROWS_MIN, 1));
}

size_t train_rank_limit(const struct job *job) {
    size_t count, ranks = 0;
    const struct job_worker *workers = job_workers(job, &count);
    for (size_t i = 0; i < count; i++)
        ranks += spec_wants_gpus(job_spec(job)) ? workers[i].gpus : 1;
    return ranks;
}

void train_check_gpus(struct job *job) {
    struct attempt *attempt = &((struct train *)job_state(job))->attempt;
    size_t count, ranks = train_rank_limit(job);
    const struct job_worker *workers = job_workers(job, &count);
    for (size_t i = 0; spec_wants_gpus(job_spec(job)) && i < count; i++) {
        struct holder *holder = &attempt->holders.items[i];
        if (holder->gpu_check != 0)
            continue;
        json_t *arguments = json_pack("{si si}", "gpus", (int)workers[i].gpus, "ranks", (int)ranks);
        holder->gpu_check =
            job_add_task(job, &(struct job_task){"gpus", arguments, .worker = workers[i].id,
                                                 .gpus = workers[i].gpus});
        array_push(&attempt->pending, holder->gpu_check);
        array_push(&attempt->tasks, holder->gpu_check);
    }
}

bool train_take_gpu_report(struct attempt *attempt, task_id task, const json_t *report) {
    array_each (holder, &attempt->holders) {
        if (holder->gpu_check == task) {
            holder->gpu_bytes = json_get_int(report, "gpu_bytes", 0);
            return true;
        }
    }
    return false;
}
