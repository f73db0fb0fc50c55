#include "scheduler/web/server.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "scheduler/web/access.h"
#include "scheduler/web/metrics.h"
#include "scheduler/web/page.h"
#include "scheduler/web/views.h"

#include <microhttpd.h>
#include <netdb.h>
#include <sys/param.h>
#include <unistd.h>

#define API_PREFIX "/api/v1/"
#define TYPE_TEXT "text/plain; charset=utf-8"

enum {
    HTTP_PORT = 7787,
    CONNECTIONS_MAX = 512,
    IDLE_SECONDS_MAX = 10,
    /* Of answers that their viewers have yet to take. */
    UNSENT_BYTES_MAX = 64 * MIB,
    /* A turn that has lasted this long makes no further document. */
    TURN_MS_MAX = 100,
    /* After a turn, the server rests for this many times as long. */
    REST_FACTOR = 4,
};

const struct flag server_flags[] = {
    {"http", "HOST:PORT",
     "where to serve the dashboard and metrics, or off (default: 127.0.0.1:7787, or a free port "
     "if that is taken)",
     OPTION_TEXT},
    {"http-token", "FILE",
     "a file with the token that viewers must give; needed unless --http is a loopback address "
     "(default: $COPSE_HTTP_TOKEN_FILE)",
     OPTION_PATH},
    {0},
};

struct server {
    struct scheduler *scheduler;
    struct MHD_Daemon *daemon;
    struct access access;
    char *url;
    uv_poll_t poll;
    uv_timer_t timer;
    int open_handles;
    uint64_t turn_began_ms;
    size_t unsent_bytes;
    struct list suspended; /* exchanges that wait for the shelf */
};

struct exchange {
    char *target; /* the path and query, as they came */
    bool has_headers;
    struct link link;
    struct MHD_Connection *connection;
    size_t unsent_bytes;
};

struct answer {
    unsigned status;
    const char *type;
    struct buffer body;
};

static void refuse(struct answer *answer, unsigned status, const char *why) {
    json_t *body = json_pack("{so}", "error", json_readable(bytes_of_text(why)));
    *answer = (struct answer){status, TYPE_JSON, answer->body};
    json_write(&answer->body, body);
    json_decref(body);
}

static void render(struct server *server, const char *path, const char *target,
                   struct answer *answer) {
    struct error error;
    if (strcmp(path, "/") == 0) {
        answer->type = TYPE_HTML;
        page_write((struct bytes){0}, &answer->body);
    } else if (strcmp(path, "/metrics") == 0) {
        answer->type = TYPE_METRICS;
        metrics_write(server->scheduler, &answer->body);
    } else if (!text_starts_with(target, API_PREFIX)) {
        refuse(answer, MHD_HTTP_NOT_FOUND, "ask for /, /metrics, /healthz or " API_PREFIX "status");
    } else if ((answer->type = view_render(server->scheduler, target + strlen(API_PREFIX),
                                           &answer->body, &error)) == NULL) {
        refuse(answer, error.code == ERROR_USAGE ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_NOT_FOUND,
               error.message);
    }
}

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Without the check of Host, a web page could read a loopback address by pointing a name at it. */
static bool admit(const struct server *server, struct MHD_Connection *connection,
                  struct answer *answer) {
    const struct access *access = &server->access;
    if (access->has_token && !access_grants(access, header(connection, "Authorization")))
        refuse(answer, MHD_HTTP_UNAUTHORIZED,
               "give the scheduler's --http-token, as a bearer token or as the password");
    else if (!access->has_token && !host_header_is_loopback(header(connection, "Host")))
        refuse(answer, MHD_HTTP_FORBIDDEN,
               "without --http-token, the Host must be localhost or a loopback address");
    else if (server->unsent_bytes > UNSENT_BYTES_MAX ||
             clock_ms() - server->turn_began_ms > TURN_MS_MAX)
        refuse(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "too many viewers at once: try again");
    return answer->status == MHD_HTTP_OK;
}

static enum MHD_Result send_answer(struct MHD_Connection *connection, struct answer *answer) {
    static const struct {
        unsigned status; /* 0 for all */
        const char *name, *value;
    } headers[] = {
        {0, "Cache-Control", "no-store"},
        {0, "X-Content-Type-Options", "nosniff"},
        {0, "X-Frame-Options", "DENY"},
        {MHD_HTTP_UNAUTHORIZED, "WWW-Authenticate", "Basic realm=\"Copse\""},
        {MHD_HTTP_METHOD_NOT_ALLOWED, "Allow", "GET, HEAD"},
        {MHD_HTTP_SERVICE_UNAVAILABLE, "Retry-After", "1"},
    };
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback(
        answer->body.size, answer->body.data, free);
    MHD_add_response_header(response, "Content-Type", answer->type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].status == 0 || headers[i].status == answer->status)
            MHD_add_response_header(response, headers[i].name, headers[i].value);
    enum MHD_Result result = MHD_queue_response(connection, answer->status, response);
    MHD_destroy_response(response);
    return result;
}

static bool suspend_for_shelf(struct server *server, struct MHD_Connection *connection,
                              struct exchange *exchange) {
    if (!text_starts_with(exchange->target, API_PREFIX) ||
        view_is_ready(server->scheduler, exchange->target + strlen(API_PREFIX)))
        return false;
    exchange->connection = connection;
    list_append(&server->suspended, &exchange->link);
    MHD_suspend_connection(connection);
    return true;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state) {
    (void)version, (void)upload;
    struct server *server = context;
    struct exchange *exchange = *state;
    bool only_reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    /* An answer at the first call, which brings the headers, would close the connection. */
    if (only_reads && !exchange->has_headers) {
        exchange->has_headers = true;
        return MHD_YES;
    }
    if (*upload_size > 0)
        return MHD_NO;
    struct answer answer = {MHD_HTTP_OK, TYPE_TEXT};
    if (!only_reads)
        refuse(&answer, MHD_HTTP_METHOD_NOT_ALLOWED, "the dashboard only reads");
    else if (strcmp(path, "/healthz") == 0)
        buffer_printf(&answer.body, "ok\n");
    else if (admit(server, connection, &answer) && suspend_for_shelf(server, connection, exchange))
        return MHD_YES;
    else if (answer.status == MHD_HTTP_OK)
        render(server, path, exchange->target, &answer);
    server->unsent_bytes += exchange->unsent_bytes = answer.body.size;
    return send_answer(connection, &answer);
}

static void *on_begun(void *context, const char *target, struct MHD_Connection *connection) {
    (void)context, (void)connection;
    return xmemdup(&(struct exchange){xstrdup(target)}, sizeof(struct exchange));
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode cause) {
    (void)connection, (void)cause;
    struct exchange *exchange = *state;
    if (exchange == NULL)
        return;
    ((struct server *)context)->unsent_bytes -= exchange->unsent_bytes;
    free(exchange->target);
    free(exchange);
    *state = NULL;
}

static void on_timer(uv_timer_t *timer);
static void on_readable(uv_poll_t *poll, int status, int events);

static void take_turn(struct server *server) {
    server->turn_began_ms = clock_ms();
    MHD_run(server->daemon);
    uint64_t rest_ms = (clock_ms() - server->turn_began_ms) * REST_FACTOR;
    MHD_UNSIGNED_LONG_LONG due_ms;
    uv_update_time(server->timer.loop);
    if (rest_ms > 0) {
        uv_poll_stop(&server->poll);
        uv_timer_start(&server->timer, on_timer, rest_ms, 0);
        return;
    }
    uv_poll_start(&server->poll, UV_READABLE, on_readable);
    if (MHD_get_timeout(server->daemon, &due_ms) == MHD_YES)
        uv_timer_start(&server->timer, on_timer, due_ms, 0);
}

static void on_timer(uv_timer_t *timer) {
    take_turn(timer->data);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    take_turn(poll->data);
}

/* libmicrohttpd then makes its descriptor readable, and calls on_request again. */
void server_resume_viewers(struct server *server) {
    if (server == NULL)
        return;
    list_each (exchange, &server->suspended, struct exchange, link) {
        list_remove(&server->suspended, &exchange->link);
        MHD_resume_connection(exchange->connection);
    }
}

/* Returns the socket, or -1 with errno set. Port 0 in `address` becomes the one it got. */
static int listen_on(struct address *address) {
    struct addrinfo *found, hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    char port[NI_MAXSERV];
    snprintf(port, sizeof(port), "%u", address->port);
    errno = EADDRNOTAVAIL;
    if (getaddrinfo(address->host, port, &hints, &found) != 0)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
              getsockname(fd, found->ai_addr, &found->ai_addrlen) == 0;
    int cause = errno;
    /* The port is at the same place for IPv6. */
    if (ok)
        address->port = ntohs(((struct sockaddr_in *)found->ai_addr)->sin_port);
    else if (fd >= 0)
        close(fd);
    freeaddrinfo(found);
    errno = cause;
    return ok ? fd : -1;
}

static bool start(struct server *server, int fd, struct error *error) {
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS_MAX, MHD_OPTION_URI_LOG_CALLBACK,
        on_begun, server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, server, MHD_OPTION_END);
    if (server->daemon == NULL)
        return fail(error, "cannot start the HTTP server");
    uv_loop_t *loop = &server->scheduler->loop.uv;
    uv_poll_init(loop, &server->poll,
                 MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_timer_init(loop, &server->timer);
    server->poll.data = server->timer.data = server;
    server->open_handles = 2;
    uv_timer_start(&server->timer, on_timer, 0, 0);
    return true;
}

static char *url_of(struct address address) {
    address_name_this_machine(&address);
    return xasprintf("http://%s/", address_format(&address).text);
}

bool server_open(struct scheduler *scheduler, const json_t *flags, struct error *error) {
    const char *given = json_get_text(flags, "http");
    struct address address = {"127.0.0.1", HTTP_PORT};
    struct access access;
    if (given != NULL && strcmp(given, "off") == 0)
        return true;
    if (given != NULL &&
        !(address_parse(given, &address, error) && address_resolve(&address, error)))
        return fail_in(error, "--http");
    if (!access_load(json_get_text(flags, "http-token"), &access, error))
        return false;
    if (!access.has_token && !host_is_loopback(address.host))
        return fail_usage(
            error, "--http %s is open to other machines, so it needs --http-token FILE", given);
    int fd = listen_on(&address);
    if (fd < 0 && given == NULL) {
        log_info("the dashboard's usual port, %d, is taken", HTTP_PORT);
        address.port = 0;
        fd = listen_on(&address);
    }
    if (fd < 0)
        return fail_errno(error, "--http: cannot listen on %s", address_format(&address).text);
    struct server *server = NEW(struct server);
    *server = (struct server){scheduler, .access = access};
    if (!start(server, fd, error)) {
        free(server);
        return false;
    }
    server->url = url_of(address);
    scheduler->server = server;
    log_info("the dashboard is at %s", server->url);
    return true;
}

const char *server_url(const struct server *server) {
    return server ? server->url : NULL;
}

static void on_closed(uv_handle_t *handle) {
    struct server *server = handle->data;
    if (--server->open_handles > 0)
        return;
    free(server->url);
    free(server);
}

void server_close(struct server *server) {
    if (server == NULL)
        return;
    server_resume_viewers(server);
    uv_close((uv_handle_t *)&server->poll, on_closed);
    uv_close((uv_handle_t *)&server->timer, on_closed);
    MHD_stop_daemon(server->daemon);
}
