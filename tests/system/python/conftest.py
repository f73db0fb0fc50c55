from collections.abc import Iterator

import pytest

import copse


@pytest.fixture
def client(sandbox) -> Iterator[copse.Client]:
    with copse.Client(workers=2, threads=1) as opened:
        yield opened
