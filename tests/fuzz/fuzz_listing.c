/* A URL on the first line, and then the pages of its listing, parted by form feeds. The lister is
 * compiled in with its requests replaced, so nothing is sent anywhere. */
#define request_send next_page
#define credentials_apply no_credentials
#include "executor/store/listing.c" // NOLINT(bugprone-suspicious-include)

#include "tests/fuzz/fuzz.h"

static char *pages;

bool next_page(struct request *request, struct error *error) {
    const char *page = strsep(&pages, "\f");
    request->reply.status = 200;
    request->reply.xml = xml_parse(bytes_of_text(page), error);
    return request->reply.xml != NULL;
}

bool no_credentials(struct transfer *transfer, struct error *error) {
    (void)transfer, (void)error;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = pages = bytes_to_text((struct bytes){data, size});
    const char *url = strsep(&pages, "\n");
    struct store_listing listing = {0};
    struct error error;
    remote_list(url, &listing, &error);
    array_each (entry, &listing.entries)
        INSIST(entry->root_size <= strlen(entry->path) && entry->size <= INT64_MAX);
    store_listing_free(&listing);
    free(text);
    return 0;
}
