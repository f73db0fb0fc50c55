/* copse._client.Session: one connection of libcopse's, and perhaps the private cluster that it
 * leads to. _client.pyi has its interface, and client/observer.h the rules for threads. The lock
 * that those ask for is the interpreter's. */
#pragma once

#include "python/native/memory.h"

#include "client/cli/local_cluster.h"
#include "client/client.h"

struct session {
    PyObject base;
    copse_client *client; /* NULL unless it is open */
    struct local_cluster cluster;
    int wake_fd;
    bool is_woken;
    ARRAY(uint64_t) dropped; /* tasks that are to be released */
    PyObject *news;          /* a list, for the next turn to return */
    PyObject *asker;         /* the token of the request that is under way, or NULL */
};

/* Raises copse._client.Failure with the code and the message, and returns NULL. */
PyObject *session_raise(const struct error *error);
PyObject *bytes_object(struct bytes bytes);
/* Raises if it is closed or broken. */
bool session_check(const struct session *session);
/* Ends the wait of the session's thread. */
void session_wake(struct session *session);

/* requests.c: the methods that any thread may call. */
PyObject *session_submit(struct session *session, PyObject *arguments);
PyObject *session_upload(struct session *session, PyObject *arguments);
PyObject *session_fetch(struct session *session, PyObject *arguments);
PyObject *session_ask(struct session *session, PyObject *arguments);
PyObject *session_cancel(struct session *session, PyObject *task);
PyObject *session_release(struct session *session, PyObject *task);

/* jobs.c */
PyObject *job_link_type_create(void);
PyObject *jobs_list_options(PyObject *module, PyObject *arguments);
PyObject *jobs_complete_spec(PyObject *module, PyObject *arguments);
