#include <copse_plugin.h>

static int64_t sum_of(copse_bytes numbers) {
    int64_t sum = 0;
    for (size_t i = 0; i < numbers.size / sizeof(int64_t); i++)
        sum += ((const int64_t *)numbers.data)[i];
    return sum;
}

/* Adds the numbers in its argument and its inputs. */
COPSE_FUNCTION(add) {
    int64_t sum = sum_of(call->argument);
    for (size_t i = 0; i < call->input_count; i++)
        sum += sum_of(call->inputs[i]);
    call->write(call, &sum, sizeof(sum));
    return 0;
}
