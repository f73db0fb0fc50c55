#include "scheduler/web/page.h"

#include <sodium.h>
#include <string.h>

/* The assembler joins the files into one string. Paths are from the repository's root. */
#define EMBED(name, files)                                                                         \
    __asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection\n");                  \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */
#define PART(path) ".incbin \"scheduler/web/" path "\"\n"

EMBED(page_body, PART("page/body.html"));
EMBED(page_licence, PART("uplot/LICENSE"));
EMBED(page_style, PART("uplot/uPlot.min.css") PART("page/style.css"));
EMBED(page_script,
      PART("uplot/uPlot.iife.min.js") PART("page/format.js") PART("page/dom.js")
          PART("page/charts.js") PART("page/stream.js") PART("page/curves.js")
              PART("page/panels.js") PART("page/job_list.js") PART("page/overview.js")
                  PART("page/results.js") PART("page/evaluation.js") PART("page/job.js")
                      PART("page/compare.js") PART("page/main.js"));

/* Only the page's own script and style may apply, so even markup that slipped in could not act. */
static void write_allowed(struct buffer *out, const char *kind, const char *text) {
    unsigned char hash[crypto_hash_sha256_BYTES];
    char encoded[sodium_base64_ENCODED_LEN(sizeof(hash), sodium_base64_VARIANT_ORIGINAL)];
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    sodium_bin2base64(encoded, sizeof(encoded), hash, sizeof(hash), sodium_base64_VARIANT_ORIGINAL);
    buffer_printf(out, "; %s-src 'sha256-%s'", kind, encoded);
}

/* In JSON a "<" is always inside a string, where its escape means the same and ends no element. */
static void write_inert_json(struct buffer *out, struct bytes json) {
    const uint8_t *end = json.data + json.size;
    for (const uint8_t *at = json.data, *bracket; at < end; at = bracket + 1) {
        bracket = memchr(at, '<', (size_t)(end - at));
        buffer_append(out, at, (size_t)((bracket ? bracket : end) - at));
        if (bracket == NULL)
            return;
        buffer_printf(out, "\\u003c");
    }
}

void page_write(struct bytes report, struct buffer *out) {
    buffer_printf(out,
                  "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "base-uri 'none'; form-action 'none'; img-src data:%s",
                  report.size > 0 ? "" : "; connect-src 'self'");
    write_allowed(out, "script", page_script);
    write_allowed(out, "style", page_style);
    buffer_printf(out, "\">\n<!-- The charts are drawn by uPlot.\n\n%s-->\n<style>%s</style>\n%s",
                  page_licence, page_style, page_body);
    if (report.size > 0) {
        buffer_printf(out, "<script type=\"application/json\" id=\"report\">");
        write_inert_json(out, report);
        buffer_printf(out, "</script>\n");
    }
    buffer_printf(out, "<script>%s</script>\n</html>\n", page_script);
}
