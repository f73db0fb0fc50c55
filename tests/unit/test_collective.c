/* Which of a rank's failures count as a lost peer. The second rank is a child process. */
#include "executor/boost/collective.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* Joins at the address that comes through the pipe, sums once, and stays until it is killed. */
_Noreturn static void be_second_rank(int address_pipe) {
    char text[256] = "";
    struct error error;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    json_t *address = read(address_pipe, text, sizeof(text) - 1) > 0
                          ? json_from_bytes(bytes_of_text(text), &error)
                          : NULL;
    if (collective_join(address, (struct ports){0}, 1, 2, 60, &error) &&
        sum_over_ranks(&(double){2}, 1, &error))
        pause();
    _exit(1);
}

static pid_t join_two_ranks(TrackerHandle *tracker) {
    int ends[2];
    struct error error;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0)
        be_second_rank(ends[0]);
    json_t *address = tracker_start("127.0.0.1", (struct ports){0}, 2, tracker, &error);
    assert_non_null(address);
    struct buffer text = {0};
    json_write(&text, address);
    assert_int_equal(write(ends[1], text.data, text.size), text.size);
    assert_true(collective_join(address, (struct ports){0}, 0, 2, 60, &error));
    buffer_free(&text);
    json_decref(address);
    return child;
}

static void only_a_broken_link_is_a_lost_peer(void **state) {
    (void)state;
    static TrackerHandle tracker;
    struct error error;
    double sum = 1;
    pid_t child = join_two_ranks(&tracker);
    assert_true(sum_over_ranks(&sum, 1, &error));
    assert_true(sum == 3);

    /* Like NCCL's errors, this one comes from XGBoost's collective code. */
    TrackerHandle unmade;
    assert_false(xgb_ok(XGTrackerCreate("{\"dmlc_communicator\":\"rabit\",\"n_workers\":1,"
                                        "\"sortby\":0,\"host\":\"127.0.0.1\",\"port\":-1}",
                                        &unmade),
                        &error));
    assert_non_null(strstr(XGBGetLastError(), "collective/"));
    assert_false(xgb_lost_a_peer());

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_false(sum_over_ranks(&sum, 1, &error));
    assert_true(xgb_lost_a_peer());
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_broken_link_is_a_lost_peer)};
    /* As in an executor that has failed, XGBoost's threads are still running. */
    _exit(cmocka_run_group_tests(tests, NULL, NULL));
}
