/* The functions that the task examples run on the workers. */
#include <copse_plugin.h>

#include <stdio.h>
#include <stdlib.h>

static int is_prime(uint64_t number) {
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return 0;
    return number >= 2;
}

/* The argument is two numbers: where to start, and where to stop. */
COPSE_FUNCTION(count_primes) {
    if (call->argument.size != 2 * sizeof(uint64_t))
        return call->fail(call, "expected a range, but got %zu bytes", call->argument.size);
    const uint64_t *range = call->argument.data;
    uint64_t count = 0;
    for (uint64_t number = range[0]; number < range[1]; number++)
        count += (uint64_t)is_prime(number);
    call->write(call, &count, sizeof(count));
    return 0;
}

COPSE_FUNCTION(sum) {
    uint64_t total = 0;
    for (size_t i = 0; i < call->input_count; i++)
        total += *(const uint64_t *)call->inputs[i].data;
    call->write(call, &total, sizeof(total));
    return 0;
}

/* A real member would listen, and dial its neighbour's host. */
COPSE_FUNCTION(introduce) {
    char text[600];
    int size =
        snprintf(text, sizeof(text), "rank %u of %u on %.255s; the next is at %.255s", call->rank,
                 call->gang_size, call->worker, call->hosts[(call->rank + 1) % call->gang_size]);
    call->write(call, text, (size_t)size);
    return 0;
}

/* Writes points, labelled by whether they lie in a circle, to the CSV file that the argument names.
 * The file is written whole each time, since a task may be run again. */
COPSE_FUNCTION(prepare) {
    const char *path = call->argument.data;
    FILE *file = fopen(path, "w");
    if (file == NULL)
        return call->fail(call, "cannot write %s: %m", path);
    unsigned short seed[3] = {0};
    for (const char *letter = path; *letter != '\0'; letter++)
        seed[2] = (unsigned short)(31 * seed[2] + *letter);
    fputs("x,y,inside\n", file);
    for (int row = 0; row < 5000; row++) {
        double x = 2 * erand48(seed) - 1, y = 2 * erand48(seed) - 1;
        fprintf(file, "%f,%f,%d\n", x, y, x * x + y * y < 0.6);
    }
    return fclose(file) == 0 ? 0 : call->fail(call, "cannot write %s: %m", path);
}
