/* Tokens from Microsoft Entra ID, for accounts whose shared keys are turned off. */
#include "executor/store/credential_sources.h"

#define RESOURCE "https://storage.azure.com/"

/* An application proves itself with a secret, or with the token that Kubernetes has given its pod.
 */
static bool from_application(const char *token_file, struct credentials *out, struct error *error) {
    if (setting("AZURE_TENANT_ID") == NULL || setting("AZURE_CLIENT_ID") == NULL)
        return fail(error, "AZURE_TENANT_ID or AZURE_CLIENT_ID is not set");
    struct buffer form = {0}, assertion = {0};
    bool ok = token_file == NULL || token_file_read(token_file, &assertion, error);
    form_append(&form, "grant_type", "client_credentials");
    form_append(&form, "client_id", setting("AZURE_CLIENT_ID"));
    form_append(&form, "scope", RESOURCE ".default");
    if (token_file != NULL) {
        form_append(&form, "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
        form_append(&form, "client_assertion", buffer_text(&assertion));
    } else {
        form_append(&form, "client_secret", setting("AZURE_CLIENT_SECRET"));
    }
    char *authority =
        copy_endpoint(either(setting("AZURE_AUTHORITY_HOST"), "login.microsoftonline.com"));
    char *url = xasprintf("%s%s/%s/oauth2/v2.0/token", path_is_url(authority) ? "" : "https://",
                          authority, setting("AZURE_TENANT_ID"));
    struct request request = {.method = "POST", .body = buffer_bytes(&form)};
    ok = ok && credentials_take_token(out, credentials_request_json(url, &request, error), error);
    buffer_free(&form);
    buffer_free(&assertion);
    free(authority);
    free(url);
    return ok;
}

static char *managed_url(const char *endpoint, const char *path, const char *version) {
    struct buffer query = {0};
    form_append(&query, "api-version", version);
    form_append(&query, "resource", RESOURCE);
    form_append(&query, "client_id", setting("AZURE_CLIENT_ID"));
    char *base = copy_endpoint(endpoint);
    char *url = xasprintf("%s%s?%s", base, path, buffer_text(&query));
    buffer_free(&query);
    free(base);
    return url;
}

/* App Service and Container Apps have an endpoint of their own. */
static bool from_hosting(struct credentials *out, struct error *error) {
    char *url = managed_url(setting("IDENTITY_ENDPOINT"), "", "2019-08-01");
    struct request request = {.headers = {{"X-IDENTITY-HEADER", setting("IDENTITY_HEADER")}},
                              .is_link_local = true,
                              .awaits_server = true};
    bool ok = credentials_take_token(out, credentials_request_json(url, &request, error), error);
    free(url);
    return ok;
}

/* Returns where the credentials are from, or why there are none. */
static char *from_machine(struct credentials *out) {
    const char *named = setting("AZURE_POD_IDENTITY_AUTHORITY_HOST");
    /* Every machine in Azure has this tag. */
    bool is_expected = named != NULL || machine_is_made_by("chassis_asset_tag", "7783-7084-3265");
    char *url = managed_url(either(named, "http://169.254.169.254"),
                            "/metadata/identity/oauth2/token", "2018-02-01");
    /* The server gives these statuses while it is being updated. Those of other clouds have the
     * same address, and give 404 for good. */
    struct request request = {.headers = {{"Metadata", "true"}},
                              .passing_statuses = {410, is_expected ? 404 : 0}};
    struct error error;
    bool ok = metadata_request(url, &request, is_expected, out, &error) &&
              credentials_take_token(out, reply_take_json(&request.reply, &error), &error);
    reply_free(&request.reply);
    free(url);
    if (ok)
        return xstrdup("the machine's managed identity");
    return is_expected ? xasprintf("none from the machine's managed identity: %s", error.message)
                       : xstrdup("none, as the worker has no AZURE_STORAGE_KEY, "
                                 "AZURE_STORAGE_SAS_TOKEN or identity");
}

bool azure_find_identity(struct credentials *out, struct error *error) {
    const char *token_file = setting("AZURE_FEDERATED_TOKEN_FILE");
    bool ok = true;
    free(out->origin);
    /* A public container, or a URL with a signature, must not depend on an identity. */
    if (!out->are_needed) {
        out->origin = xstrdup("none");
    } else if (token_file != NULL || setting("AZURE_CLIENT_SECRET") != NULL) {
        out->origin = token_file ? xasprintf("the workload identity in %s", token_file)
                                 : xstrdup("AZURE_CLIENT_SECRET");
        ok = from_application(token_file, out, error);
    } else if (setting("IDENTITY_ENDPOINT") != NULL && setting("IDENTITY_HEADER") != NULL) {
        out->origin = xstrdup("the managed identity at IDENTITY_ENDPOINT");
        ok = from_hosting(out, error);
    } else {
        out->origin = from_machine(out);
    }
    out->is_bearer = out->token != NULL;
    return ok || fail_in(error, "credentials from %s", out->origin);
}
