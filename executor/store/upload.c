/* Writes an object with one request, or in parts once it outgrows the first. */
#include "common/machine.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/store/credential_sources.h"
#include "executor/store/remote.h"

#define FIRST_PART_BYTES (16 << 20)
/* Parts double in size after each this many, so that 10,000 reach past any service's limit. */
#define PARTS_PER_SIZE 1500
/* A plain URL takes one PUT, which is held in memory so that it can be sent again. */
#define HTTP_UPLOAD_BYTES_MAX (1 << 30)

struct upload {
    struct store_writer base;
    struct location location;
    struct buffer pending;
    struct buffer part_list; /* the XML that completes the upload */
    unsigned parts;
    bool is_denied; /* for a reason that would stop any write */
    char *id;       /* of an upload in parts that has begun and not ended */
};

bool remote_writer_open(const char *path, struct store_writer **out, struct error *error) {
    struct location location;
    if (!location_parse(path, &location, error))
        return false;
    if (location.key != NULL && (*location.key == '\0' || text_ends_with(location.key, "/"))) {
        location_free(&location);
        return fail_usage(error, "cannot write %s: it names a folder", url_shown(path).text);
    }
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){{&remote_backend}, location};
    *out = &upload->base;
    return true;
}

static struct request write_request(const struct upload *upload, const char *method,
                                    const struct buffer *body) {
    return (struct request){.location = &upload->location,
                            .method = method,
                            .class = CLASS_WRITE,
                            .headers = {{"Content-Type", "application/octet-stream"}},
                            .body = body != NULL ? buffer_bytes(body) : (struct bytes){0}};
}

static bool send_and_forget(struct request *request, struct error *error) {
    bool ok = request_send(request, error);
    reply_free(&request->reply);
    return ok;
}

static bool is_azure(const struct upload *upload) {
    return upload->location.service == SERVICE_AZURE;
}

static bool send_noting_denial(struct upload *upload, struct request *request,
                               struct error *error) {
    bool ok = request_send(request, error);
    const struct reply *reply = &request->reply;
    upload->is_denied = reply->status == 0 || reply->status == 401 || reply->status == 403 ||
                        strcmp(reply->code, "NoSuchBucket") == 0 ||
                        strcmp(reply->code, "ContainerNotFound") == 0;
    return ok;
}

static bool begin_parts(struct upload *upload, struct error *error) {
    if (is_azure(upload)) {
        /* Keeps our blocks apart from those of another writer of the same blob. */
        upload->id = xasprintf("%08x%08x", machine_random(), machine_random());
        buffer_printf(&upload->part_list, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
        return true;
    }
    struct request request = write_request(upload, "POST", NULL);
    request.query[0] = (struct pair){"uploads", ""};
    request.xml_root = "InitiateMultipartUploadResult";
    bool ok = send_noting_denial(upload, &request, error);
    if (ok && (upload->id = copy_if_set(xml_text(request.reply.xml, "UploadId"))) == NULL)
        ok = fail(error, "cannot write %s: the reply has no UploadId",
                  url_shown(upload->location.url).text);
    reply_free(&request.reply);
    buffer_printf(&upload->part_list, "<CompleteMultipartUpload>");
    return ok;
}

static bool send_part(struct upload *upload, struct error *error) {
    if (upload->id == NULL && !begin_parts(upload, error))
        return false;
    struct request request = write_request(upload, "PUT", &upload->pending);
    char name[32];
    upload->parts++;
    if (is_azure(upload)) {
        /* Hex digits in a multiple of four are base64 as they stand. */
        snprintf(name, sizeof(name), "%s%08x", upload->id, upload->parts);
        request.query[0] = (struct pair){"blockid", name};
        request.query[1] = (struct pair){"comp", "block"};
    } else {
        snprintf(name, sizeof(name), "%u", upload->parts);
        request.query[0] = (struct pair){"partNumber", name};
        request.query[1] = (struct pair){"uploadId", upload->id};
    }
    bool ok = send_noting_denial(upload, &request, error);
    if (is_azure(upload)) {
        buffer_printf(&upload->part_list, "<Latest>%s</Latest>", name);
    } else {
        buffer_printf(&upload->part_list, "<Part><PartNumber>%s</PartNumber><ETag>", name);
        xml_append_escaped(&upload->part_list, request.reply.etag);
        buffer_printf(&upload->part_list, "</ETag></Part>");
    }
    reply_free(&request.reply);
    upload->pending.size = 0;
    return ok;
}

bool remote_write(struct store_writer *writer, const void *data, size_t size, struct error *error) {
    struct upload *upload = (struct upload *)writer;
    bool in_parts = upload->location.service != SERVICE_HTTP;
    for (const uint8_t *next = data; size > 0;) {
        size_t limit = in_parts ? (size_t)FIRST_PART_BYTES << (upload->parts / PARTS_PER_SIZE)
                                : HTTP_UPLOAD_BYTES_MAX;
        size_t room = limit - upload->pending.size, taken = size < room ? size : room;
        if (room == 0 && !in_parts)
            return fail(error, "cannot write more than %s to %s; use a bucket's own URL",
                        format_bytes(limit).text, url_shown(upload->location.url).text);
        if (room == 0 && !send_part(upload, error))
            return false;
        buffer_append(&upload->pending, next, taken);
        next += taken;
        size -= taken;
    }
    return true;
}

static bool complete_parts(struct upload *upload, struct error *error) {
    buffer_printf(&upload->part_list,
                  is_azure(upload) ? "</BlockList>" : "</CompleteMultipartUpload>");
    struct request request =
        write_request(upload, is_azure(upload) ? "PUT" : "POST", &upload->part_list);
    request.headers[0].value = "application/xml";
    request.query[0] = is_azure(upload) ? (struct pair){"comp", "blocklist"}
                                        : (struct pair){"uploadId", upload->id};
    request.xml_root = is_azure(upload) ? NULL : "CompleteMultipartUploadResult";
    bool ok = send_noting_denial(upload, &request, error);
    reply_free(&request.reply);
    if (!ok)
        return false;
    free(upload->id);
    upload->id = NULL;
    return true;
}

bool remote_commit(struct store_writer *writer, struct error *error) {
    struct upload *upload = (struct upload *)writer;
    if (upload->id != NULL)
        return send_part(upload, error) && complete_parts(upload, error);
    struct request request = write_request(upload, "PUT", &upload->pending);
    /* A signed https:// URL may be Azure's too. */
    bool is_blob = is_azure(upload) || (upload->location.service == SERVICE_HTTP &&
                                        strstr(url_query(upload->location.url), "sig=") != NULL);
    request.headers[1] = (struct pair){"x-ms-blob-type", is_blob ? "BlockBlob" : NULL};
    /* Older signatures cover the type, so a signed URL takes either none or the one it was made
     * for. */
    bool is_signed = upload->location.service == SERVICE_HTTP && !is_blob;
    bool ok = send_noting_denial(upload, &request, error);
    if (!ok && is_signed && request.reply.status == 403) {
        request.headers[0].value = NULL;
        ok = send_noting_denial(upload, &request, error);
    }
    reply_free(&request.reply);
    return ok;
}

void remote_writer_close(struct store_writer *writer) {
    struct upload *upload = (struct upload *)writer;
    /* Parts are billed until this. Azure has no such request, and drops them after a week. */
    if (upload->id != NULL && !is_azure(upload)) {
        struct request abort = {.location = &upload->location,
                                .method = "DELETE",
                                .class = CLASS_DELETE,
                                .query = {{"uploadId", upload->id}}};
        struct error less_important;
        send_and_forget(&abort, &less_important);
    }
    location_free(&upload->location);
    buffer_free(&upload->pending);
    buffer_free(&upload->part_list);
    free(upload->id);
    free(upload);
}

/* Azure cannot drop a block, and one that is left stops other tools' uploads to that name. A list
 * that names a block which was never sent fails without a trace, but only after the permission has
 * been checked. */
static bool commit_absent_block(struct upload *upload, struct error *error) {
    begin_parts(upload, error);
    buffer_printf(&upload->part_list, "<Uncommitted>%s%08x</Uncommitted>", upload->id, 0);
    return complete_parts(upload, error);
}

bool remote_check_upload(const char *path, struct error *error) {
    struct store_writer *writer;
    if (!remote_writer_open(path, &writer, error))
        return false;
    struct upload *upload = (struct upload *)writer;
    bool ok =
        upload->location.service == SERVICE_HTTP ||
        (is_azure(upload) ? commit_absent_block(upload, error) : begin_parts(upload, error)) ||
        !upload->is_denied;
    remote_writer_close(writer);
    return ok;
}

bool remote_try_put(const char *path, bool *is_denied, struct error *error) {
    struct store_writer *writer = NULL;
    bool ok = remote_writer_open(path, &writer, error) && remote_write(writer, "", 1, error) &&
              remote_commit(writer, error);
    *is_denied = writer != NULL && ((struct upload *)writer)->is_denied;
    store_writer_close(writer);
    return ok;
}

bool remote_remove(const char *path, struct error *error) {
    struct location location;
    bool ok =
        location_parse(path, &location, error) &&
        send_and_forget(
            &(struct request){.location = &location, .method = "DELETE", .class = CLASS_DELETE},
            error);
    location_free(&location);
    return ok;
}
