"""A pytest plug-in that has Dask's own tests compute on Copse."""

from collections.abc import Iterator

import dask.base
import pytest

import copse

EXPECTED_FAILURES = {
    "a result is a copy, and the test compares by identity": [
        "test_traverse_false",
        "test_callable_obj",
        "test_bag_with_single_callable",
        "test_repartition_partition_size_complex_dtypes",
    ],
    "a task cannot change the client's counter, flag or warnings": [
        "test_take_npartitions_warn",
        "test_to_delayed_optimize_graph",
        "test_from_array_getitem[True-True]",
        "test_from_array_getitem[False-True]",
    ],
    "a task stores into its copy of the client's array": [
        "test_store",
        "test_store_delayed_target",
        "test_store_regions",
        "test_store_compute_false",
        "test_memmap",
    ],
    "a lock holds within one process, and a generator cannot leave it": [
        "test_store_locks_count_calls[False]",
        "test_store_locks_count_calls[True]",
        "test_from_array_with_lock[True]",
        "test_from_array_with_lock[False]",
        "test_reductions_are_lazy",
    ],
    "Dask's own shuffle by tasks groups only by a function": [
        "test_groupby_with_indexer",
        "test_msgpack_unicode",
    ],
    "the test counts the partitions, files or tasks of a disk shuffle": [
        "test_groupby_with_npartitions_changed",
        "test_temporary_directory",
        "test_merge_combine_similar[2-3]",
    ],
    "the test needs pytest-mock, and computes nothing": ["test_binary_operator_delegation"],
}


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    reasons = {name: reason for reason, names in EXPECTED_FAILURES.items() for name in names}
    for item in items:
        if reason := reasons.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture(scope="session", autouse=True)
def copse_client() -> Iterator[None]:
    with copse.Client(workers=2, threads=1) as client:
        # Dask's assert_eq asks for this one by name.
        dask.base.named_schedulers["sync"] = client.get
        yield
        print(f"\nCopse ran {client.status()['tasks']['done']} tasks")
