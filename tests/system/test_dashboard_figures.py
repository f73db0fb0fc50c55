"""A job's page shows the figures that the command line gives, whatever has befallen the job."""

import csv
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path

import pytest
from cluster import Cluster, eventually, finish
from test_journal import restart
from test_recovery import Running, kill
from training import Trainer, table
from viewers import Api, Browser, start_endless_job

BAND_OPACITY = 0x33
HELD_OUT = ["--label", "y", "--valid-fraction", 0.2, "--model", "m.ubj"]


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")]


@pytest.fixture
def cluster(new_cluster: Cluster) -> Cluster:
    return new_cluster.start_scheduler("--state", "state").add_workers("a", "b")


@pytest.fixture
def data(trainer: Trainer) -> Path:
    return trainer.split("data", table(20_000))


def open_job(browser: Browser, cluster: Cluster, job: int, *wanted: str) -> None:
    browser.driver.get(f"{Api(cluster).url}#jobs/{job}")
    browser.await_text("#job", f"Job {job}: ", *wanted)


def words(text: str) -> str:
    return " ".join(text.replace("±", "+-").split())


def assert_page_agrees(browser: Browser, cluster: Cluster, job: int) -> None:
    """Each figure of the page is looked for, under its name, in what the commands print."""
    said = words(cluster.copse("wait", job, status=None).stdout + cluster.copse("show", job).stdout)
    state = re.findall(rf"Job {job}: \w+, (\w+)", said)[0]
    open_job(browser, cluster, job, state)
    results, record = browser.facts("#job-results"), browser.facts("#job-record")
    for name, value in results.items():
        forms = [f"{name} {value}", f"{value} {name}", f"{value} {name[:-1]}"]
        alone = {"objective": value, "stopped early": name}
        assert any(words(form) in said for form in [*forms, alone.get(name, forms[0])]), (
            name,
            value,
            said,
        )
    assert {name for name in re.findall(r"(\S+-logloss) [\d.]+", said)} <= set(results)
    for name in ("user", "versions", "time", "sha256"):
        assert (name in record) == (f" {name} " in said) or name == "time"
        assert name not in record or f"{name} {record[name]}" in said
    assert f"{record['attempts']} attempt" in said

    tiles = browser.tiles("#job-tiles")
    assert f"time {tiles.pop('Took')[0]}" in said
    count, *setbacks = tiles.pop("Workers")
    assert count == "0" or f"{count} worker" in said
    assert setbacks == re.findall(r"\d+ (?:recover|handover)\w*", said)
    assert ("stopped early" in tiles.get("Rounds", [])) == ("stopped early" in said)
    for title, (figure, *_) in tiles.items():
        assert results[title.removeprefix("Best ").lower()].split() == figure.split()

    for _, trial, *figures in browser.rows("#leaderboard")[:10]:
        assert words(" ".join([trial, *figures[:3]])).removesuffix(" –") in said
    if state == "done":
        for feature, _, share in browser.rows("#importance")[:5]:
            assert f"{feature} {share}" in said
    else:
        assert words(browser.text("#job-notices p")).removeprefix("Failed: ") in said
    if state == "done" and not browser.rows("#leaderboard"):
        present = [row for row in browser.rows("#job-workers") if "lost" not in row[0]]
        assert present
        for name, threads, rows, peak, *_ in present:
            assert words(f"{name} {threads} {rows} {peak.split(' of ')[0]}") in said


def plain(cluster: Cluster, data: Path) -> None:
    cluster.copse("train", data, *HELD_OUT, "--rounds", 20, "--score-training")


def stopped_early(cluster: Cluster, data: Path) -> None:
    flags = ["--rounds", 500, "--early-stopping", 10, "--json"]
    assert cluster.copse("train", data, *HELD_OUT, *flags).done["stopped_early"]


def cross_validated(cluster: Cluster, data: Path) -> None:
    cluster.copse("train", data, "--label", "y", "--folds", 5, "--rounds", 10)


def searched(cluster: Cluster, data: Path) -> None:
    search = ["--search", "max_depth=1,3,9", "--search", "eta=0.1,0.5", "--halving", "--rounds", 9]
    cluster.copse("tune", data, "--label", "y", "--folds", 2, *search)


def recovered(cluster: Cluster, data: Path) -> None:
    running = Running(cluster, Path("m.ubj"), [data], "--label y --valid-fraction 0.2")
    running.until("round", round=2)
    kill(cluster, "b")
    assert running.finish().done["attempts"] == 2


def cancelled(cluster: Cluster, data: Path) -> None:
    job = start_endless_job(cluster, data, "--valid-fraction", 0.2)
    Api(cluster).await_rounds(job, 30)
    cluster.copse("cancel", job)


def failed(cluster: Cluster, data: Path) -> None:
    job = start_endless_job(cluster, data, "--valid-fraction", 0.2, "--attempts", 1)
    Api(cluster).await_rounds(job, 5)
    kill(cluster, "b")
    cluster.copse("wait", job, status=1)
    assert Api(cluster)(f"jobs/{job}")["rows"] > 15_000


@pytest.mark.parametrize(
    "story", [plain, stopped_early, cross_validated, searched, recovered, cancelled, failed]
)
def test_page_and_command_agree(
    cluster: Cluster, data: Path, browser: Browser, story: Callable[[Cluster, Path], None]
) -> None:
    story(cluster, data)
    assert_page_agrees(browser, cluster, 1)
    assert {"rows", "rounds", "features"} <= set(browser.facts("#job-results"))
    before = browser.text("#job")
    browser.screenshot(story.__name__)
    browser.driver.get("about:blank")
    assert_page_agrees(browser, restart(cluster), 1)
    assert browser.text("#job") == before
    if story in (cross_validated, searched):
        assert (
            "±" in browser.text("#job-tiles")
            and browser.opacities("#job-curves")[BAND_OPACITY] > 300
        )
        assert story != searched or "±" in browser.text("#leaderboard tbody tr")


def test_the_best_trial_leads_while_watched_and_after_a_cancel(
    cluster: Cluster, data: Path, browser: Browser, open_top
) -> None:
    search = ["--search", "eta=0.05,0.00001,0.00002,0.00003", "--halving", "--parallel", 1]
    flags = ["--rounds", 3000, "-p", "max_depth=1", "--detach"]
    cluster.copse("tune", data, *HELD_OUT, *search, *flags)
    api = Api(cluster)
    eventually(lambda: api("jobs/1").get("rounds", 0) > 1010)
    cluster.copse("pause", 1)
    open_job(browser, cluster, 1, "paused", "trial 1, of 4 trials")
    assert [row[1:3] for row in browser.rows("#leaderboard")][:2] == [
        ["1", "paused"],
        ["2", "running"],
    ]
    cluster.copse("cancel", 1)
    browser.await_text("#job", "cancelled", "trial 1, of 4 trials", "stopped")
    assert "running" not in browser.text("#leaderboard")
    assert_page_agrees(browser, cluster, 1)
    open_top().await_text(f"{browser.tiles('#job-tiles')['Best valid-logloss'][0]} in trial 1")


def test_a_long_search_loses_no_trial(
    new_cluster: Cluster, trainer: Trainer, browser: Browser
) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a")
    flags = ["--search", "eta=0.0001..0.01:log", "--trials", 60, "--rounds", 1000, "-pmax_depth=1"]
    metrics = ["-p", "eval_metric=error,mae,rmse,logloss", "--json", "--detach"]
    cluster.copse("tune", trainer.split("data", table(100)), *HELD_OUT, *flags, *metrics)
    api, follower = Api(cluster), cluster.start("logs", 1, "--follow", "--json")
    assert follower.stdout
    rounds = 0
    for line in follower.stdout:
        rounds += '"event":"round"' in line
        if '"event":"trial"' in line and '"trial":39,' in line and '"done"' in line:
            break
    cluster.copse("cancel", 1)
    follower.kill()
    finish(follower, status=None)
    assert rounds == 39_000 > api("jobs/1")["events"]

    for _ in range(2):
        cluster.copse("wait", 1, "--results", "r.csv", status=1)
        trials = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
        assert set(range(1, 40)) <= {
            int(each["trial"]) for each in trials if each["state"] == "done"
        }
        open_job(browser, cluster, 1, f"trial {trials[0]['trial']}, of 60 trials")
        assert [row[1] for row in browser.rows("#leaderboard")] == [
            each["trial"] for each in trials
        ]
        assert float(trials[0]["score"]) == min(float(each["score"] or "inf") for each in trials)
        asked = browser.run(
            "return performance.getEntriesByType('resource').map((each) => each.name)"
        )
        assert {url.split("/api/v1/")[1] for url in asked} == {"jobs/1", "jobs/1/course"}
        browser.driver.get("about:blank")
        restart(cluster)


def test_a_long_job_keeps_its_best_round(
    new_cluster: Cluster, trainer: Trainer, browser: Browser
) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a")
    metrics = ["-p", "eval_metric=error,mae,rmse,rmsle,logloss", "--score-training", "--json"]
    data = trainer.split("data", table(100))
    events = cluster.copse("train", data, *HELD_OUT, "--rounds", 16_000, *metrics).events
    scores = [event["metrics"]["valid-logloss"] for event in events if event["event"] == "round"]
    assert len(scores) == 16_000
    cluster.copse("train", data, *HELD_OUT, "--rounds", 16_000, *metrics, "--detach")
    eventually(lambda: Api(cluster)("jobs/2")["state"] == "done", 150)
    assert Api(cluster)("jobs/2")["events"] < 16_000
    best = f"best {min(scores):.6g}, at round {scores.index(min(scores))}"
    open_job(browser, restart(cluster), 2, best)


def test_a_search_shows_its_command_its_failures_and_all_trials(
    cluster: Cluster, trainer: Trainer, browser: Browser
) -> None:
    depths = ",".join(map(str, range(1, 12)))
    search = [f"--search=max_depth={depths}", "--search=eta=-1,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9"]
    data = trainer.split("data", table(500))
    done = cluster.copse("tune", data, *HELD_OUT, *search, "--rounds", 3, "--json").done
    open_job(browser, cluster, 1, done["command"], "of 110 trials")
    rows = browser.rows("#leaderboard")
    assert [int(row[1]) for row in rows] == [trial["trial"] for trial in done["trials"]]
    assert rows[-1][2] == "failed" and words(rows[-1][-1]) == words(done["trials"][-1]["message"])

    browser.resize(1200, 420)
    browser.focus("#job-curves .plot", block="end")
    browser.point_at("#job-curves .u-over", 0, 80)
    assert browser.await_text("#tip", "trial").count("trial") == 12 and browser.is_in_window("#tip")


def test_a_small_job_shows_its_own_peak(
    new_cluster: Cluster, trainer: Trainer, browser: Browser
) -> None:
    cluster = new_cluster.start_scheduler().add_workers("a")
    cluster.copse("generate", "large", "--rows", 400_000, "--features", 100)
    cluster.copse("load", "large", "--label", "label", "--name", "large")
    eventually(lambda: cluster.status()["workers"][0]["memory_bytes"] > 50 << 20)
    data = trainer.split("data", table())
    cluster.copse("train", data, *HELD_OUT, "--rounds", 2)
    assert_page_agrees(browser, cluster, 3)
    assert "with all else" not in browser.text("#job-workers")


def test_a_drain_is_no_crash_and_waiting_no_recovery(
    cluster: Cluster, data: Path, browser: Browser
) -> None:
    job = start_endless_job(cluster, data, "--wait", "5m")
    api = Api(cluster)
    api.await_rounds(job, 5)
    cluster.copse("drain", "b")
    open_job(browser, cluster, job, "1 handover", "worker drained")
    assert re.search(r"b\s+drained", browser.text("#job-workers"))
    assert browser.pixels("#job-stream", "bad") == 0 and "recover" not in browser.text("#job-tiles")

    kill(cluster, "a")
    browser.await_text("#job", "waiting for 1 worker", "worker lost")
    assert "recover" not in browser.text("#job-tiles")
    assert api(f"jobs/{job}/course")["phases"][-1]["name"] == "wait"
    eventually(lambda: browser.pixels("#job-stream", "wait") > 100)
    cluster.add_workers("c")
    browser.await_text("#job-tiles", "1 recovery", "1 handover")

    eventually(lambda: api(f"jobs/{job}")["has_model"])
    cluster.copse("cancel", job)
    notice = browser.await_text(
        "#job-notices", "its last checkpoint, of", f"copse wait {job} --model"
    )
    assert "error" not in browser.text("#job-log")
    browser.screenshot("setbacks")
    cluster.copse(*notice.split("copse ")[1].split(), status=1)
    assert Path("checkpoint.ubj").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_leaves_the_earlier_lanes_and_a_gap(
    cluster: Cluster, data: Path, browser: Browser, how: int
) -> None:
    job = start_endless_job(cluster, data)
    eventually(lambda: Api(cluster)(f"jobs/{job}")["seconds"] > 2.5)
    rounds = Api(cluster)(f"jobs/{job}")["rounds"]
    cluster.scheduler.send_signal(how)
    cluster.scheduler.wait()
    time.sleep(0.5)
    api = Api(cluster.start_scheduler("--state", "state"))
    eventually(lambda: api(f"jobs/{job}").get("phase") == "train")
    api.await_rounds(job, rounds + 1)
    cluster.copse("cancel", job)
    (down,) = (phase for phase in api(f"jobs/{job}/course")["phases"] if phase["name"] == "down")
    lanes = api(f"jobs/{job}")["timeline"]["lanes"]
    assert [lane["name"] for lane in lanes] == ["a", "b"] and down["to_ms"] - down["from_ms"] >= 500
    for lane in lanes:
        before, after = (span for span in lane["spans"] if span["work"] == "train")
        assert before["to_ms"] <= down["from_ms"] < down["to_ms"] <= after["from_ms"]
    open_job(browser, cluster, job, "scheduler down", "wait for workers")
    assert browser.pixels("#job-stream", "down") > 100 and "recover" not in browser.text(
        "#job-tiles"
    )
    browser.screenshot("restart")
