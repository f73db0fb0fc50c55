"""Dask's own tests, and CPython's for executors, with Copse in the place of their schedulers."""

import os
import re
import sys
from pathlib import Path

import dask
import pytest
from cluster import finish, start

DASK_FILES = [
    "tests/test_delayed.py",
    "bag/tests/test_bag.py",
    "array/tests/test_array_core.py",
    "array/tests/test_linalg.py",
    "dataframe/dask_expr/tests/test_merge.py",
    "dataframe/dask_expr/tests/test_shuffle.py",
    "dataframe/dask_expr/tests/test_groupby.py",
]
SHORT_SELECTION = "test_delayed or test_bag.py or test_concatenate or test_set_index or test_join"
SELECTION = "" if os.environ.get("COPSE_ALL_DASK_TESTS") else SHORT_SELECTION

CPYTHON_TESTS = Path("/usr/lib/python3.11/test")
MIXINS = """
import concurrent.futures, os, unittest
import copse
from test import test_concurrent_futures as suite

# Some run a script that takes the executor's class from concurrent.futures.
run_script = suite.assert_python_ok
preface = "import concurrent.futures, copse; concurrent.futures.Executor = copse.Executor\\n"
path = os.environ["PYTHONPATH"]
suite.assert_python_ok = lambda flag, text: run_script(flag, preface + text, PYTHONPATH=path)

class OnCopse(suite.ExecutorMixin):
    executor_type = copse.Executor

mixins = suite.ExecutorTest, suite.WaitTests, suite.ExecutorShutdownTest, suite.AsCompletedTests
for mixin in mixins:
    globals()[mixin.__name__] = type(mixin.__name__, (mixin, OnCopse, suite.BaseTestCase), {})
unittest.main(verbosity=2)
"""


@pytest.mark.timeout(3000)
def test_dask_s_own_tests_pass_but_for_those_that_are_explained(monkeypatch) -> None:
    """With $COPSE_ALL_DASK_TESTS, all tests of the seven files."""
    monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).parent}:{os.environ['PYTHONPATH']}")
    files = [Path(dask.__file__).parent / name for name in DASK_FILES]
    flags = ["-p", "dask_on_copse", "-p", "no:cacheprovider", "-c", os.devnull, "-qs", "--tb=short"]
    flags += ["-m", "not (slow or network or gpu)", "-k", SELECTION, "--timeout=120"]
    said = finish(start(Path(sys.executable), "-m", "pytest", *flags, *files), seconds=3000).stdout
    print(said.splitlines()[-1])
    assert int(re.search(r"Copse ran (\d+) tasks", said)[1]) > 1000


def test_cpython_s_mixins_for_executors_pass() -> None:
    if not (CPYTHON_TESTS / "test_concurrent_futures.py").exists():
        pytest.skip("needs Debian's libpython3.11-testsuite")
    Path("test").symlink_to(CPYTHON_TESTS)
    Path("mixins.py").write_text(MIXINS)
    assert "Ran 28 tests" in finish(start(Path(sys.executable), "mixins.py")).stderr
