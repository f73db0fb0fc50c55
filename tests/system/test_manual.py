"""The commands of the README and the tutorial, as they stand, and the manual's links."""

import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import xgboost as xgb
from cluster import BUILD, ROOT, eventually, finish, start
from manual import blocks_of, in_terminal
from network import Network

TUTORIAL = blocks_of("docs/tutorial.md", "sh")
ON_ONE_MACHINE = [block for block in TUTORIAL if not block.startswith("# On ")]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.fixture(autouse=True)
def programs(monkeypatch) -> None:
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=":")


def test_the_readme_leads_to_a_model() -> None:
    """test_wheel.py runs its first block, and .ci/run its last."""
    _, commands, developing = blocks_of("README.md", "sh")
    in_terminal(["bash", "-ec", commands])
    assert xgb.Booster(model_file="model.ubj").num_boosted_rounds() > 1
    assert pd.read_csv("scores.csv").prediction.between(0, 1).all()
    targets = re.findall(r"^make (\S+)", developing, re.M)
    assert targets and all(f"WERROR=1 {t}\n" in (ROOT / ".ci/run").read_text() for t in targets)


@pytest.mark.slow
@pytest.mark.timeout(450)
def test_the_tutorial_on_one_machine() -> None:
    shown = in_terminal(["bash", "-ec", "".join(ON_ONE_MACHINE)], repeated="q")
    for promised in ["No problems found", "WORKER", "worker b was lost", "Passed: auc", "best.ubj"]:
        assert promised in shown
    assert xgb.Booster(model_file="survivor.ubj").num_boosted_rounds() == 500
    scores = pd.read_csv("scores.csv")
    assert len(scores) == 25_000 and ((scores.prediction > 0.5) == scores.label).mean() > 0.8


@pytest.mark.slow
def test_the_tutorial_on_three_machines(network: Network) -> None:
    """They share a home and a working folder, so the key needs no copying."""
    first, others, job = (block for block in TUTORIAL if block.startswith("# On "))
    subprocess.run(["bash", "-ec", TUTORIAL[0]], check=True)
    hosts = [network.add_host(name) for name in "abc"]
    daemons = []
    try:
        for host, block in zip(hosts, [first, others, others], strict=True):
            daemons.append(start(Path("bash"), "-c", block, prefix=host))
            eventually((Path.home() / ".config/copse/key").exists)
        said = finish(start(Path("bash"), "-ec", job, prefix=hosts[0])).stdout
        assert (
            said.count("87,500") >= 2 and xgb.Booster(model_file="three.ubj").num_features() == 20
        )
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            finish(daemon)


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere() -> None:
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
