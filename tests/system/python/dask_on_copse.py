"""A pytest plug-in that has Dask's own tests compute on Copse."""

from collections.abc import Iterator

import dask.base
import pytest

import copse

EXPECTED_FAILURES: dict[str, list[str]] = {}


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
