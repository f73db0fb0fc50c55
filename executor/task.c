#include "executor/executor.h"

#include "common/files.h"
#include "common/text.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The threads of a step share its channel, and its `trouble`. */
static pthread_mutex_t note_lock = PTHREAD_MUTEX_INITIALIZER;

const json_t *task_spec(const struct task *task) {
    return task->step_terms.spec;
}

uint64_t task_memory_bytes(const struct task *task) {
    return task->step_terms.memory_bytes;
}

const char *task_scratch(const struct task *task) {
    return task->scratch;
}

uint32_t task_threads(const struct task *task) {
    return (uint32_t)task->terms.threads;
}

const char *task_worker_name(const struct task *task) {
    return task->worker_name;
}

const char *task_host(const struct task *task) {
    return task->host;
}

struct ports task_ports(const struct task *task) {
    return task->ports;
}

uint32_t task_rank(const struct task *task) {
    return (uint32_t)task->terms.rank;
}

uint32_t task_gang_size(const struct task *task) {
    return task->gang_size;
}

static bool read_input(const char *path, size_t size, struct input *input, struct error *error) {
    /* A process may have only some 65,000 mappings, so small files are read. */
    if (size <= RESIDENT_BYTES_MAX) {
        struct buffer contents = {0};
        bool ok = file_read(path, size, &contents, error);
        input->bytes = (struct bytes){xmemdup(contents.data, contents.size), contents.size};
        buffer_free(&contents);
        return ok;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *data = fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        error_set_errno(error, "cannot read an input from %s", path);
    else
        *input = (struct input){{data, size}, .mapped = true};
    if (fd >= 0)
        close(fd);
    return data != MAP_FAILED;
}

void task_add_input(struct task *task, const struct msg_input *message) {
    struct input input = {0};
    if (message->place.size == 0) {
        input.bytes =
            (struct bytes){xmemdup(message->bytes.data, message->bytes.size), message->bytes.size};
    } else {
        char *path = bytes_to_text(message->place);
        read_input(path, message->size, &input, &task->trouble);
        free(path);
    }
    array_push(&task->inputs, input);
}

void input_free(struct input *input) {
    if (input->mapped)
        munmap((void *)input->bytes.data, input->bytes.size);
    else
        free((void *)input->bytes.data);
}

static void keep(struct buffer *kept, struct bytes bytes) {
    kept->size = 0;
    buffer_append(kept, bytes.data, bytes.size);
}

void task_begin(struct task *task, const struct msg_run *terms) {
    task->terms = *terms;
    keep(&task->function, terms->function);
    keep(&task->argument, terms->argument);
    keep(&task->hosts, terms->hosts.size > 0 ? terms->hosts : bytes_of_text(task->host));
    task->gang_size = (uint32_t)MAX(terms->gang_size, 1);
}

static char *result_path(const struct task *task) {
    return xasprintf(RESULT_FILE, task->scratch, (unsigned long long)task->terms.run);
}

static void spill(struct task *task, const void *data, size_t size) {
    if (task->trouble.code != ERROR_NONE)
        return;
    if (task->result_fd < 0) {
        char *path = result_path(task);
        task->result_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        free(path);
    }
    if (task->result_fd < 0 ||
        !fd_write_all(task->result_fd, task->unwritten.data, task->unwritten.size) ||
        !fd_write_all(task->result_fd, data, size))
        error_set_errno(&task->trouble, "cannot write a result to %s", task->scratch);
    task->unwritten.size = 0;
}

void task_write(struct task *task, const void *data, size_t size) {
    task->result_size += size;
    if (task->unwritten.size + size <= RESIDENT_BYTES_MAX)
        buffer_append(&task->unwritten, data, size);
    else
        spill(task, data, size);
}

void task_report(struct task *task, struct step_report report) {
    json_decref(task->answer.report);
    task->answer.report = step_report_to_json(report);
}

static bool check_document(struct task *task, const struct buffer *text) {
    return text->size <= DOCUMENT_BYTES_MAX ||
           fail(&task->trouble, "what %s has to tell the scheduler is past the limit of %s",
                buffer_text(&task->function), format_bytes(DOCUMENT_BYTES_MAX).text);
}

static void send_note(struct task *task, const struct note *note, uint64_t attachment,
                      uint64_t size) {
    struct buffer text = {0};
    note_write(note, &text);
    pthread_mutex_lock(&note_lock);
    if (check_document(task, &text))
        line_send(&(struct message){
            MSG_NOTE, .note = {task->terms.run, buffer_bytes(&text), attachment, size}});
    pthread_mutex_unlock(&note_lock);
    buffer_free(&text);
}

void task_note(struct task *task, const struct note *note) {
    send_note(task, note, 0, 0);
}

void task_say(struct task *task, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    task_note(task, &(struct note){NOTE_SAY, .say = {buffer_text(&text)}});
    buffer_free(&text);
}

void task_warn(struct task *task, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    task_note(task, &(struct note){NOTE_WARN, .warn = {buffer_text(&text)}});
    buffer_free(&text);
}

bool task_attach(struct task *task, const struct note *note, struct bytes attachment,
                 struct error *error) {
    char *path = xasprintf(ATTACHMENT_FILE, task->scratch, (unsigned long long)task->terms.run,
                           (unsigned long long)++task->attachments);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = fd >= 0 && fd_write_all(fd, attachment.data, attachment.size);
    if (ok) {
        send_note(task, note, task->attachments, attachment.size);
        task->answer.attachments += !note_is_dispensable(note);
    } else {
        error_set_errno(error, "cannot write to %s", task->scratch);
        unlink(path);
    }
    if (fd >= 0)
        close(fd);
    free(path);
    return ok;
}

bool task_attach_product(struct task *task, struct bytes product, struct error *error) {
    return task_attach(task, &(struct note){NOTE_PRODUCT}, product, error);
}

struct decoded task_hear(struct task *task, uint32_t timeout_ms) {
    struct message message;
    struct decoded order = {0};
    /* No run is ever queued behind a job's, so nothing but tells can come. */
    while (order.record == NULL && line_receive(&message, (int)MIN(timeout_ms, INT32_MAX)))
        if (message.kind == MSG_TELL && message.tell.run == task->terms.run &&
            !record_read_text(rank_order_layout(), message.tell.json, &order, &task->trouble))
            decoded_free(&order);
    return order;
}

static bool is_scratch_full(const struct task *task) {
    struct statvfs disk;
    /* A file system without a size, such as ramfs, shows no free blocks however much it can take.
     */
    return statvfs(task->scratch, &disk) != 0 ||
           (disk.f_blocks > 0 && (uint64_t)disk.f_bavail * disk.f_frsize < MIB);
}

void task_answer(struct task *task, const struct error *error, uint64_t duration_us) {
    struct buffer report = {0};
    if (error == NULL && task->result_size > task->terms.resident_max)
        spill(task, NULL, 0);
    if (error == NULL && task->terms.owner < OWNER_FIRST_CLIENT) {
        step_answer_write(&task->answer, &report);
        check_document(task, &report);
    }
    if (task->trouble.code != ERROR_NONE)
        error = &task->trouble;
    bool is_full = error != NULL && error->code != ERROR_USAGE && is_scratch_full(task);
    if (error != NULL && task->result_fd >= 0) {
        char *path = result_path(task);
        unlink(path);
        free(path);
    }
    if (error != NULL)
        line_send(&(struct message){MSG_FAILED, .failed = {task->terms.run, error->code,
                                                           bytes_of_text(error->message),
                                                           .scratch_is_full = is_full}});
    else
        line_send(&(struct message){MSG_DONE, .done = {task->terms.run, task->result_size,
                                                       buffer_bytes(&task->unwritten),
                                                       buffer_bytes(&report), duration_us}});
    buffer_free(&report);
}

void task_clear(struct task *task) {
    array_each (input, &task->inputs)
        input_free(input);
    parcel_unmap();
    json_decref(task->answer.report);
    json_decref(task->answer.storage);
    if (task->result_fd >= 0)
        close(task->result_fd);
    task->inputs.count = task->unwritten.size = task->result_size = 0;
    task->answer = (struct step_answer){0};
    task->result_fd = -1;
    task->trouble.code = ERROR_NONE;
}
