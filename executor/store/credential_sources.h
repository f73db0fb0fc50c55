/* The ways of asking for credentials that the clouds have in common. */
#pragma once

#include "common/json.h"
#include "executor/store/services.h"

/* Sends `request` to a credential service at `url`. Free the reply either way. */
bool credentials_request(const char *url, struct request *request, struct error *error);
/* The same for a reply in JSON. */
json_t *credentials_request_json(const char *url, struct request *request, struct error *error);
/* Posts a JSON body, whose reference it takes. `bearer` may be NULL. */
json_t *credentials_post_json(const char *url, json_t *body, const char *bearer,
                              struct error *error);
/* Frees the reply, and gives its body. */
json_t *reply_take_json(struct reply *reply, struct error *error);
/* Takes OAuth's reply, which may be NULL after a failure. */
bool credentials_take_token(struct credentials *out, json_t *reply, struct error *error);

/* A machine's metadata server is asked once, for a second. If `wanted` are needed and there is
 * a sign of the server, it is waited for: a new pod cannot reach it at first. A sign is any reply,
 * or `is_expected`. */
bool metadata_request(const char *url, struct request *request, bool is_expected,
                      const struct credentials *wanted, struct error *error);
/* Whether the firmware's `field`, such as "product_name", starts with that text. */
bool machine_is_made_by(const char *field, const char *maker);

/* Appends a file's first line. */
bool token_file_read(const char *path, struct buffer *token, struct error *error);
/* Its errors quote nothing of the file. */
json_t *secret_file_read_json(const char *path, struct error *error);

/* Appends name=value to a form, unless the value is NULL. */
void form_append(struct buffer *form, const char *name, const char *value);
void base64_append(struct buffer *out, struct bytes bytes);
void hex_append(struct buffer *out, struct bytes bytes);
/* Of a time such as 2026-01-31T18:00:00Z or 2026-01-31T19:00:00.5+01:00. 0 for NULL or other text.
 */
time_t expiry_of(const char *text);
/* NULL for NULL or "". */
char *copy_if_set(const char *text);
/* Without the slashes at its end. */
char *copy_endpoint(const char *url);

static inline const char *either(const char *first, const char *second) {
    return first != NULL ? first : second;
}
