"""The page and the report, in headless Chromium."""

import re
from pathlib import Path

import pytest
from cluster import Cluster, copse, eventually
from selenium.webdriver import ActionChains
from training import Trainer, table
from viewers import Api, Browser, start_endless_job
from web import free_port

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><!--<script>"


def test_the_page_counts_tasks_by_name(cluster: Cluster, connect, browser: Browser) -> None:
    client = connect()
    cluster.add_workers("a")
    client.gather(*client.map("join", ["x"] * 3))
    client.map("join", ["x"] * 2, worker="absent")
    browser.driver.get(Api(cluster).url)
    assert re.search(r"join\s+3\s+0\s+2\s+0", browser.await_text("#functions", "join"))


def test_page_and_top_follow_a_job_that_loses_a_worker(
    new_cluster: Cluster, trainer: Trainer, browser: Browser, open_top
) -> None:
    # Another test's scheduler could take the default port while this one restarts.
    http = ("--http", f"127.0.0.1:{free_port()}")
    cluster = new_cluster.start_scheduler(*http)
    api, top = Api(cluster), open_top()
    browser.driver.get(api.url)
    browser.await_text("#cluster", "No jobs yet", "No workers have joined", "No datasets")
    top.await_text("No workers", "No jobs", "No datasets")

    cluster.add_workers("ash", "elm", flags=("--scratch", trainer.folder))
    flags = ("--valid-fraction", 0.2, "--score-training", "--workers", 3)
    job = start_endless_job(cluster, trainer.split("data", table(60_000)), *flags)
    browser.await_text("#jobs", "waiting for 3 workers; 2 have joined")
    top.await_text("waiting for 3 workers; 2 have joined")

    cluster.add_workers("oak", flags=("--memory", "1G"))
    browser.await_text("#jobs", "running", "of 1,000,000 rounds", "valid-logloss 0.")
    assert re.search(r"oak\s.*MiB of 1.0 GiB\s.*\s1[56],\d{3}\s", browser.text("#workers"), re.S)
    screen = top.await_text("/1000000 rounds", "valid-logloss 0.", "round ")
    assert re.search(r"oak .*/1\.0G .* 16k", screen) and re.search("[⠁-⣿]{5}", screen)

    browser.click("#jobs a")
    browser.await_text("#job", f"Job {job}: train running", "left to train")
    cluster.workers["elm"].kill()
    browser.await_text("#job-tiles", "1 recovery")
    browser.await_text("#job-log", "warning: worker elm was lost", "again")
    api.await_rounds(job, api(f"jobs/{job}")["rounds"] + 10)
    assert re.search(r"elm\s+lost", browser.await_text("#job-workers", "lost"))
    browser.await_text("#job-stream", "load", "barrier", "build", "train", "recover", "worker lost")
    for colour in ("load", "build", "train", "recover", "bad"):
        eventually(lambda name=colour: browser.pixels("#job-stream", name) > 10)
    browser.await_text("#job-curves", "train-logloss", "valid-logloss", "lower is better")
    for chart in ("#job-curves", "#job-memory"):
        assert browser.pixels(chart, "series-0") > 0 or browser.pixels(chart, "series-2") > 0
    top.await_text("Workers 2", without="elm")
    top.press("l")
    top.await_text("warning: worker elm was lost", "phase: recover")

    top.press("c")
    top.await_text(f"Cancel job {job}? y/n")
    top.press("y")
    top.await_text("train, cancelled")
    browser.await_text("#job", "cancelled", "the job did not finish")
    browser.driver.get(f"{api.url}#jobs/99")
    browser.await_text("#missing", "There is no job 99.")

    cluster.scheduler.terminate()
    browser.await_text("#trouble", "No answer from the scheduler")
    cluster.scheduler.wait()
    cluster.start_scheduler(*http)
    browser.click("#missing a")
    browser.await_text("#cluster", "No jobs yet", "oak")
    assert browser.text("#trouble") == ""


def test_a_report_stands_alone_and_keeps_text_as_text(trainer: Trainer, browser: Browser) -> None:
    feature = "</script><b>bold&amp;"
    data = trainer.split(MARKUP, table().rename(columns={"a": feature}))
    flags = ("--label", "y", "--model", "m.ubj", "--valid-fraction", 0.2, "--rounds", 20)
    done = copse("train", data, *flags, "--local", 2, "--report", "r.html", "--json").done
    browser.driver.get(Path("r.html").absolute().as_uri())
    browser.await_text("#job", "Job 1: train done", MARKUP, "local-2", f"{done['rows']:,}")
    assert f"{done['metrics']['valid-logloss']:.6g}" in browser.text("#job-tiles")
    share = f"{100 * done['importance'][0]['gain']:.0f}%"
    assert browser.text("#importance tbody tr").split() == [feature, share]
    assert browser.run("return document.querySelectorAll('img, td b').length") == 0
    assert browser.run("return performance.getEntriesByType('resource')") == []

    plot = browser.driver.find_element("css selector", "#job-curves .u-over")
    ActionChains(browser.driver).move_to_element(plot).perform()
    browser.await_text("#tip", "valid-logloss: 0.")
    background = "return getComputedStyle(document.body).backgroundColor"
    light = browser.run(background)
    browser.prefer("dark")
    browser.resize(360, 700)
    eventually(lambda: browser.pixels("#job-curves", "series-0") > 20)
    assert browser.run(background) != light
    eventually(lambda: browser.run("return document.documentElement.scrollWidth") <= 360)


def test_the_leaderboard_and_datasets_behind_a_token(
    new_cluster: Cluster, trainer: Trainer, browser: Browser
) -> None:
    Path("token").write_text("0123456789abcdef")
    cluster = new_cluster.start_scheduler("--http-token", "token")
    cluster.start_worker("w", "--name", MARKUP)
    data = trainer.split("data", table())
    cluster.copse("load", data, "--label", "y", "--valid-fraction", 0.2, "--name", "sales")
    flags = ("--model", "m.ubj", "--rounds", 10, "--search", "max_depth=1,3,12", "--json")
    done = cluster.copse("tune", "@sales", *flags, "--report", "tune.html").done
    browser.driver.get(Api(cluster).url.replace("//", "//me:0123456789abcdef@"))
    browser.await_text("#datasets", "@sales", "ready")
    for part in ("#workers", "#cluster-log", "#cluster-memory"):
        browser.await_text(part, MARKUP)
    assert browser.run("return document.images.length") == 0

    browser.click("#jobs a")
    live = browser.await_text("#leaderboard tbody", "done")
    depths = [int(line.split()[-1]) for line in live.splitlines()]
    assert depths == [trial["params"]["max_depth"] for trial in done["trials"]]
    browser.await_text("#job-curves", f"trial {done['best']['trial']}")
    assert cluster.copse("report", 2, "--json").events == [{"job": 2, "out": "copse-job-2.html"}]
    for name in ("tune.html", "copse-job-2.html"):
        browser.driver.get(Path(name).absolute().as_uri())
        assert browser.text("#leaderboard tbody") == live
    assert "there is no job 9" in cluster.copse("report", 9, "--out", "9.html", status=1).stderr
    assert not Path("9.html").exists()


def test_an_evaluation_s_report_draws_curves_and_segments(
    trainer: Trainer, browser: Browser
) -> None:
    data = trainer.write(
        "data", table().assign(shop=lambda rows: rows.town.replace("Oslo", MARKUP))
    )
    Path("first.ubj").write_bytes(trainer.train(data, rounds=1).model)
    trainer.train(data)
    flags = ("--by", "shop", "--require", "auc > first + 0.5", "--report", "r.html", "--json")
    done = copse(
        "evaluate", data, "--model", "first.ubj", "--model", "model.ubj", *flags, status=3
    ).done
    browser.driver.get(Path("r.html").absolute().as_uri())
    browser.await_text(
        "#evaluation", "Failed: auc > first + 0.5", f"{done['difference']['auc']['low']:.6g}"
    )
    scores = [f"{segment['models'][1]['metrics']['auc']:.6g}" for segment in done["segments"]]
    browser.await_text("#segments", MARKUP, "Bergen", *scores)
    browser.await_text("#model-curves", "ROC", "Precision", "Calibration")
    eventually(lambda: all(browser.pixels("#model-curves", f"series-{n}") > 20 for n in (0, 1)))
    assert browser.run("return document.querySelectorAll('img, td b').length") == 0
