"""`copse tune` scores each trial as `copse train` would, and loses none that has finished."""

import contextlib
import csv
import json
import os
import pty
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cluster import BUILD, Cluster, Result, copse
from store_fixtures import Folder
from test_journal import restart
from test_recovery import Running, kill
from training import XGBOOST, Trained, Trainer, table

pytestmark = pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")


@pytest.fixture
def data(trainer: Trainer) -> Path:
    return trainer.split("Ann's data", table().rename(columns={"b": "b, or so"}))


def tune(cluster: Cluster, data: object, flags: str, status: int = 0) -> Result:
    options = ["--label", "y", "--model", "best.ubj", "--json", *shlex.split(flags)]
    return cluster.copse("tune", data, *options, status=status)


def reproduce(cluster: Cluster, done: dict) -> Trained:
    result = cluster.copse(*shlex.split(done["command"])[1:], "--model", "again.ubj", "--json")
    return Trained(Path("again.ubj").read_bytes(), result.events, result.stderr)


def test_a_grid_scores_each_trial_as_train_does(cluster: Cluster, data: Path) -> None:
    flags = "--valid-fraction 0.3 --rounds 6 -p eval_metric=auc --features 'a,b\\, or so'"
    search = "--search max_depth=1,3 --search max_bin=4,64 --results trials.csv --parallel 1"
    result = tune(cluster.add_workers("a", "b"), data, f"{flags} {search}")
    trials = result.done["trials"]
    grid = sorted(tuple(trial["params"].values()) for trial in trials)
    assert grid == [(1, 4), (1, 64), (3, 4), (3, 64)]
    assert result.stderr.count("rebuilding the bins") == 1
    for trial in trials:
        params = [f"-p{key}={value}" for key, value in trial["params"].items()]
        line = [data, "--label", "y", "--model", "m.ubj", "--json", *shlex.split(flags), *params]
        assert cluster.copse("train", *line).done["metrics"] == {"valid-auc": trial["score"]}
    scores = [trial["score"] for trial in trials]
    assert scores == sorted(scores, reverse=True) and result.done["best"] == trials[0]
    assert reproduce(cluster, result.done).model == Path("best.ubj").read_bytes()

    with open("trials.csv") as file:
        rows = [(float(row["score"]), int(row["max_bin"])) for row in csv.DictReader(file)]
    assert rows == [(trial["score"], trial["params"]["max_bin"]) for trial in trials]
    cluster.copse("wait", result.done["job"], "--results", "trials.json")
    assert json.loads(Path("trials.json").read_text()) == trials


def test_random_search_is_seeded_and_stays_in_range(cluster: Cluster, data: Path) -> None:
    flags = "--valid-fraction 0.3 --rounds 1 --trials 30 --search eta=0.0001..1:log"
    flags += " --search max_depth=2..4 --search subsample=0.5..1 --search grow_policy=lossguide"
    cluster.add_workers("a")
    first, again, other = (tune(cluster, data, f"{flags} --seed {n}").done for n in [1, 1, 2])
    assert first["trials"] == again["trials"] != other["trials"]
    drawn = [trial["params"] for trial in first["trials"]]
    assert len({params["eta"] for params in drawn}) == 30
    assert 8 < sum(0.0001 <= params["eta"] < 0.01 for params in drawn) < 22
    assert {params["max_depth"] for params in drawn} == {2, 3, 4}
    assert all(0.5 <= params["subsample"] <= 1 for params in drawn)


@pytest.mark.parametrize("flags", ["--valid-fraction 0.3", "--folds 2", "--folds 2 --cuts exact"])
def test_halving_continues_the_best_where_they_paused(cluster: Cluster, data: Path, flags) -> None:
    flags += " --rounds 9 --search eta=0.01,0.1,0.3 --search max_depth=1,2,3"
    if XGBOOST >= (3, 4):  # 3.2 samples other rows after a pause
        flags += " -p subsample=0.8"
    result = tune(cluster.add_workers("a", "b"), data, f"{flags} --halving")
    trials = result.done["trials"]
    ends = [(trial["state"], trial["rounds"]) for trial in trials]
    assert ends == [("done", 9), *[("dropped", 3)] * 2, *[("dropped", 1)] * 6]
    rounds = [event for event in result.events if event["event"] == "round"]
    assert len(rounds) == 9 + 2 * 3 + 6
    starts = sorted((e["metrics"]["valid-logloss"], e["trial"]) for e in rounds if e["round"] == 0)
    assert {number for _, number in starts[:3]} == {trial["trial"] for trial in trials[:3]}
    again = reproduce(cluster, result.done)
    assert again.done["metrics"]["valid-logloss"] == pytest.approx(trials[0]["score"], abs=1e-7)
    assert again.model == Path("best.ubj").read_bytes()


def test_trials_on_a_dataset_stop_early(cluster: Cluster, data: Path) -> None:
    cluster.add_workers("a").copse("load", data, "--label", "y", "--name", "sales")
    flags = "--folds 2 --early-stopping 2 --rounds 50 --search eta=0.5,1"
    done = tune(cluster, "@sales", flags).done
    assert list(done["phases"]) == ["train"] and done["command"].startswith("copse train @sales ")
    assert done["rounds"] == done["best"]["rounds"] < 50 and done["best"]["spread"] > 0
    best, frame = Trained(Path("best.ubj").read_bytes(), [], ""), table().assign(**{"b, or so": 0})
    assert list(best.predict(frame)) == list(reproduce(cluster, done).predict(frame))


def test_a_failed_trial_does_not_end_the_search(cluster: Cluster, data: Path) -> None:
    """XGBoost refuses one value as it reads it, and another only once the ranks train."""
    flags = "--valid-fraction 0.3 --rounds 2 --results trials.csv"
    done = tune(cluster.add_workers("a", "b"), data, f"{flags} --search base_score=@x,7,0.5").done
    ends = [(trial["trial"], trial["state"]) for trial in done["trials"]]
    assert ends == [(3, "done"), (1, "failed"), (2, "failed")]
    assert "base_score" in done["trials"][2]["message"]
    assert ",'@x," in Path("trials.csv").read_text()
    assert "every trial failed" in tune(cluster, data, f"{flags} --search base_score=7,8", 1).stderr
    assert Path("trials.csv").read_text().count("failed,0,") == 2


def test_other_metrics_are_not_compared(cluster: Cluster, data: Path) -> None:
    flags = "--valid-fraction 0.3 --rounds 2 --search objective=binary:logistic,reg:squarederror"
    loser = tune(cluster.add_workers("a"), data, flags).done["trials"][1]
    assert "valid-rmse cannot be compared with valid-logloss" in loser["message"]
    trials = tune(cluster, data, f"{flags} -p eval_metric=rmse").done["trials"]
    assert [trial["state"] for trial in trials] == ["done", "done"]


class Search(Running):
    FLAGS = "--valid-fraction 0.3 --rounds 90 --search eta=0.01,0.02,0.03 --search max_depth=1,2"

    def __init__(self, cluster: Cluster, data: object, flags: str = f"{FLAGS} --halving") -> None:
        self.cluster, self.model, self.events = cluster, Path("best.ubj"), []
        options = ["--label", "y", "--model", self.model, "--json"]
        self.process = cluster.start("tune", data, *options, *flags.split())


@pytest.mark.parametrize("fault", ["worker", "drain", "scheduler", "scheduler with dataset"])
def test_finished_trials_survive(new_cluster: Cluster, data: object, fault: str) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a", "b")
    calm = Search(cluster, data).finish().done["trials"]
    if "dataset" in fault:
        cluster.copse("load", data, "--label", "y", "--name", "sales")
    search = Search(cluster, "@sales" if "dataset" in fault else data)
    search.until("trial", trial=3, state="running")
    if fault == "worker":
        kill(cluster, "a")
    elif fault == "drain":
        cluster.copse("drain", "a")
    else:
        restart(cluster)
    run = search.finish()
    if "scheduler" in fault:
        assert "restarted" in run.said
    else:
        assert run.done["attempts"] == 2
    for found, expected in zip(run.done["trials"], calm, strict=True):
        assert found == expected | {"score": pytest.approx(expected["score"], abs=1e-6)}
    first_rounds = [e["trial"] for e in run.events if e["event"] == "round" and e["round"] == 0]
    assert first_rounds.count(1) == first_rounds.count(2) == 1


def test_a_search_stops_rather_than_mix_versions(cluster: Cluster, data: Path) -> None:
    search = Search(cluster.add_workers("a", "b"), data)
    search.until("trial", trial=2, state="running")
    os.utime(data / "part-5.parquet", (0, 0))
    kill(cluster, "b")
    assert "its files have changed" in search.until("failed")["message"]
    search.process.communicate()


def test_only_the_best_model_goes_to_a_bucket(s3: Folder, data: Path, monkeypatch) -> None:
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    flags = ["--label", "y", "--valid-fraction", 0.3, "--rounds", 2, "--search", "eta=0.5,0.01"]
    for model in ["m.json", f"{s3.url}/m.json"]:
        copse("tune", data, *flags, "--model", model)
    assert s3.get("m.json") == Path("m.json").read_bytes()
    assert s3.proxy.counts()["PUT"] == 1


def test_a_terminal_shows_the_leaderboard(data: Path) -> None:
    flags = ["--label", "y", "--folds", "2", "--search", "eta=0.1,0.5", "--rounds", "400"]
    flags += ["--parallel", "1"]
    reader, terminal = pty.openpty()
    command = [BUILD / "bin/copse", "tune", data, *flags, "--local", "2"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(reader, 65536):
                shown += more
    os.close(reader)
    live, _, summary = shown.decode().partition("Job 1 is done")
    assert "1  done " in live and "2  running " in live and "\033[A" in live
    assert "copse train " in summary and summary.rstrip().endswith("--local 2")


def test_mistakes_are_refused_before_loading(cluster: Cluster, data: Path) -> None:
    cluster.add_workers("a")
    many = ",".join(map(str, range(40)))
    for flags, message in {
        "--search eta=": "a value is empty",
        "--search eta=0.1,,0.2": "a value is empty",
        "--search eta=0.1,0.1": "listed twice",
        "--search eta": "write KEY=A,B,C",
        "--search eta=0.3..0.1": "the range is reversed",
        "--search eta=0.3..0.3": "the range is empty",
        "--search eta=0..1:log": "must start above 0",
        "--search eta=a..b": "write a range as",
        "--search eta=0.1..0.2,0.5": "a list or one range",
        "--search eta=1,2 --search eta=3": "searched twice",
        "--search eval_metric=auc,logloss": "cannot be compared",
        "--search max_dept=3,4": "did you mean max_depth?",
        "--search max_depth=deep,deeper": "no trial of --search can start",
        f"--search alpha={many} --search lambda={many}": "1600 points",
        "--search eta=1 --results trials.xlsx": "must end in .csv or .json",
        "": "--search is required",
    }.items():
        result = tune(cluster, data, f"--folds 2 {flags}", status=2)
        assert message in result.stderr
        assert "load" not in [event.get("phase") for event in result.events]
    assert "needs rows to validate on" in tune(cluster, data, "--search eta=1,2", 2).stderr
    cluster.copse("load", data, "--label", "y", "--name", "sales")
    assert "load the dataset with --valid" in tune(cluster, "@sales", "--search eta=1", 2).stderr


def test_a_search_may_not_change_the_definition_of_its_metric(cluster: Cluster, data: Path) -> None:
    cluster.add_workers("a")
    huber = "-p objective=reg:pseudohubererror --search huber_slope=0.01,10"
    tweedie = "-p objective=reg:tweedie --search tweedie_variance_power=1.1,1.9"
    flags = "--valid-fraction 0.3 --rounds 2"
    for search in [
        huber,
        "-p eval_metric=rmse,mphe --search huber_slope=0.1..10",
        "--search quantile_alpha=0.1,0.5",
        tweedie,
        "--group town --search ndcg_exp_gain=true,false",
        "--group town --search lambdarank_num_pair_per_sample=2,8",
    ]:
        result = tune(cluster, data, f"{flags} {search}", status=2)
        assert "such as -p eval_metric=" in result.stderr
        assert "load" not in [event.get("phase") for event in result.events]
    for search in [
        f"{huber} -p eval_metric=mphe,mae",
        f"{tweedie} -p eval_metric=tweedie-nloglik@1.5",
        "--group town -p eval_metric=ndcg@10 --search lambdarank_num_pair_per_sample=2,8",
    ]:
        trials = tune(cluster, data, f"{flags} {search}").done["trials"]
        assert [trial["state"] for trial in trials] == ["done", "done"]


def test_a_search_over_survival_distributions_says_what_it_ranks(
    trainer: Trainer, cluster: Cluster
) -> None:
    data = trainer.split("times", table().assign(y=lambda rows: rows.y + 1.5))
    flags = "--valid-fraction 0.3 --rounds 2 -p objective=survival:aft"
    result = tune(
        cluster.add_workers("a"), data, f"{flags} --search aft_loss_distribution_scale=1,2"
    )
    assert result.stderr.count("takes each trial's own distribution") == 1


@pytest.mark.parametrize(
    "flags",
    [
        "--valid-fraction 0.3 --search subsample=0.5,0.7",
        "--folds 2 -p subsample=0.5 --search eta=0.1,0.3",
        "--valid-fraction 0.3 --cuts exact --search eta=0.1,0.3",
        "--valid-fraction 0.3 --group q -p lambdarank_pair_method=mean --search eta=0.1,0.3",
    ],
)
def test_the_command_repeats_the_best_on_a_cluster_that_has_grown(
    trainer: Trainer, cluster: Cluster, flags: str
) -> None:
    data = trainer.split("data", table().assign(q=np.arange(3000) // 20))
    done = tune(cluster.add_workers("b", "c"), data, f"{flags} --rounds 4").done
    assert reproduce(cluster.add_workers("a"), done).model == Path("best.ubj").read_bytes()


def test_a_search_says_when_its_best_cannot_be_repeated(cluster: Cluster, data: Path) -> None:
    flags = f"{Search.FLAGS} --halving -p subsample=0.5"
    search = Search(cluster.add_workers("a", "b"), data, flags)
    search.until("trial", trial=2, state="running")
    kill(cluster, "a")
    assert "training it again gives a slightly different one" in search.finish().said
