"""Every way of installing gives a Copse that works without the checkout."""

import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import BUILD, ROOT
from deployment import BUILDER, TOOLS, make, run
from manual import in_terminal

pytestmark = pytest.mark.deploy

# With the checkout hidden, and so its .deps too.
AWAY = [TOOLS / "bin/bwrap", "--dev-bind", "/", "/", "--tmpfs", ROOT]
AWAY += ["env", "PATH=/usr/bin:/bin"]


def assert_trains(prefix: Path) -> None:
    run(*AWAY, prefix / "bin/copse", "generate", "data", "--rows", 2000, "--features", 5)
    options = ["--label", "label", "--model", "m.ubj", "--rounds", 3, "--local", 2]
    run(*AWAY, prefix / "bin/copse", "train", "data", *options)
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 3


def test_make_install_trains(installed):
    assert_trains(installed)


def test_make_install_python_runs_tasks(installed):
    script = "import copse; print(copse.Client().submit(abs, -1).result())"
    assert run("env", f"PYTHONPATH={installed}/python", sys.executable, "-c", script) == "1\n"


def test_the_archive_trains_and_has_the_licences_of_what_it_bundles(tmp_path):
    make("dist")
    (archive,) = BUILD.glob("copse-*.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path / "any where", filter="data")
    (prefix,) = (tmp_path / "any where").iterdir()
    assert_trains(prefix)
    licences = prefix / "share/doc/copse/licenses"
    assert "Apache License" in (licences / "libxgboost/LICENSE").read_text()
    assert "Mozilla Public License" in (licences / "zeromq/LICENSE").read_text()


@pytest.mark.timeout(1200)
def test_the_conda_package_trains(tmp_path):
    recipe = ["--recipe", ROOT / "packaging/conda", "--test", "skip"]
    output = ["--channel", "conda-forge", "--output-dir", tmp_path / "channel"]
    run(TOOLS / "bin/rattler-build", "build", *recipe, *output, env=BUILDER)
    shutil.rmtree(tmp_path / "channel/bld")
    channels = ["-c", (tmp_path / "channel").as_uri(), "-c", "conda-forge"]
    wanted = ["copse", "libxgboost=*=cpu*"]
    run("micromamba", "create", "-yq", "-p", tmp_path / "env", *channels, *wanted, env=BUILDER)
    assert_trains(tmp_path / "env")
    script = "import copse; print(copse.Client().submit(abs, -1).result())"
    assert run(*AWAY, tmp_path / "env/bin/python", "-c", script) == "1\n"
    release = run(BUILD / "bin/copse", "--version").split()[1]
    assert list((tmp_path / "env/conda-meta").glob(f"copse-{release}-*"))


def test_uninstall_leaves_only_what_was_there(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libother.so").touch()
    make("install", f"PREFIX={tmp_path}")
    make("uninstall", f"PREFIX={tmp_path}")
    assert [path.name for path in tmp_path.rglob("*") if not path.is_dir()] == ["libother.so"]


@pytest.mark.parametrize("library, table", [("libcopse.so.0", "-D"), ("libcopse.a", "-g")])
def test_the_libraries_export_what_the_header_declares(installed, library, table):
    symbols = run("nm", table, "--defined-only", installed / "lib" / library)
    declared = re.findall(r"\b(copse_\w+)\(", (installed / "include/copse.h").read_text())
    assert set(re.findall(r"^\w+ \w (\S+)$", symbols, re.M)) == set(declared)


@pytest.mark.parametrize("static", [False, True])
def test_the_example_builds_with_pkg_config_alone(installed, cluster, static):
    shutil.copy(ROOT / "examples/train.c", ".")
    asking = [f"PKG_CONFIG_PATH={installed}/lib/pkgconfig", "pkg-config", *["--static"] * static]
    flags = run(*AWAY, *asking, "--cflags", "--libs", "copse").split()
    flags = ["-l:libcopse.a" if static and flag == "-lcopse" else flag for flag in flags]
    run(*AWAY, "cc", "train.c", "-o", "train", *flags)
    assert ("[libcopse.so.0]" in run("readelf", "-d", "train")) != static
    cluster.add_workers("a").copse("generate", "data", "--rows", 2000, "--features", 5)
    run(*AWAY, f"COPSE_SCHEDULER={cluster.address}", "./train", "data", "label", "m.ubj")
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 50


@pytest.mark.parametrize("command", ["copse train", "copse-scheduler", "copse-worker"])
def test_man_pages_have_every_flag(installed, command):
    program, *rest = command.split()
    page = installed / f"share/man/man1/{program}.1"
    text = run("bash", "-c", f"groff -man -ww -Tascii -P-cbou -rHY=0 {page} 2>&1")
    assert "warning" not in text.split("NAME")[0]
    flags = re.findall(r"^  (--[\w-]+)", run(installed / "bin" / program, *rest, "--help"), re.M)
    assert len(flags) > 5
    assert set(flags) <= set(re.findall(r"^ +(--[\w-]+)", text, re.M))


@pytest.mark.parametrize(
    "line, offered",
    [
        ("copse tra", "train"),
        ("copse train data --early", "--early-stopping"),
        ("copse train --par", "--param"),
        ("copse-worker --sch", "--scheduler"),
        ("copse train da", ""),
    ],
)
def test_completion(installed, line, offered):
    words = line.split()
    script = f"""PATH={installed}/bin:$PATH; . {installed}/share/bash-completion/completions/copse
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        _copse {words[0]}; echo ${{COMPREPLY[*]}}"""
    assert run("bash", "-c", script).strip() == offered


COMPLETED = [
    ("copse tra", "train"),
    ("copse train data --early", "--early-stopping"),
    ("copse check --gpu-m", "--gpu-memory"),
    ("copse train --fold-mode strat", "stratified"),
    ("copse-worker --scratch-l", "--scratch-limit"),
    ("copse train --label y sal", "sales.csv"),
]


def test_completion_in_fish(installed):
    Path("sales.csv").touch()
    setup = f"set PATH {installed}/bin $PATH; "
    setup += f"set fish_complete_path {installed}/share/fish/vendor_completions.d"
    for line, offered in COMPLETED:
        said = run(TOOLS / "bin/fish", "--no-config", "-c", f"{setup}; complete -C '{line}'")
        assert said.split()[0] == offered


def test_completion_in_zsh(installed):
    Path("sales.csv").touch()
    setup = f"path=({installed}/bin $path); fpath=({installed}/share/zsh/site-functions $fpath)"
    # Each line is completed, and then turned into one that prints itself.
    typed = "".join(f"{line}\t\x01print -r >> completed -- \n" for line, _ in COMPLETED)
    script = f"{setup}; bindkey -e; autoload compinit; compinit -u -D\n{typed}exit\n"
    in_terminal([TOOLS / "bin/zsh", "-f", "-i"], script)
    completed = [line.split()[-1] for line in Path("completed").read_text().splitlines()]
    assert completed == [offered for _, offered in COMPLETED]


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd")
    make("install", f"PREFIX={tmp_path}")
    verify = f"systemd-analyze verify --man=no {tmp_path}/lib/systemd/system/*.service 2>&1"
    assert "copse" not in run("bash", "-c", verify)
