#include "executor/lake/avro.h"
#include "tests/fuzz/fuzz.h"

static bool write_record(void *text, const json_t *record, struct error *error) {
    (void)error;
    ((struct buffer *)text)->size = 0;
    json_write(text, record);
    INSIST(((struct buffer *)text)->size > 0);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer text = {0};
    avro_read((struct bytes){data, size},
              &(struct avro_reading){(int[]){108, 0}, write_record, &text}, &(struct error){0});
    buffer_free(&text);
    return 0;
}
