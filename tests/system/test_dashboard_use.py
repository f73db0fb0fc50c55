"""Finding one's way on the page: filters, comparisons, the keyboard, and narrow windows."""

import shlex
from pathlib import Path

import pytest
from cluster import BUILD, Cluster, eventually, start
from selenium.webdriver import ActionChains, Keys
from store_fixtures import Folder
from test_dashboard_figures import HELD_OUT, open_job, words
from training import Trainer, table
from viewers import Api, Browser
from web import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def data(trainer: Trainer) -> Path:
    return trainer.split("data", table())


def train(cluster: Cluster, data: object, *flags: object) -> dict:
    return cluster.copse("train", data, *HELD_OUT, "--json", *flags).done


def test_an_empty_cluster_begins_with_a_command_that_works(
    cluster: Cluster, browser: Browser
) -> None:
    browser.driver.get(Api(cluster).url)
    assert browser.await_text("#cluster", "key").startswith("No workers have joined")
    browser.screenshot("empty")
    program, *flags = shlex.split(browser.text("#cluster-notices code"))
    worker = start(BUILD / "bin" / program, *flags, prefix=["env", "COPSE_KEY_FILE=absent"])
    eventually(lambda: browser.rows("#workers"))
    worker.terminate()
    worker.communicate()


def test_jobs_can_be_filtered_and_compared(cluster: Cluster, data: Path, browser: Browser) -> None:
    cluster.add_workers("a")
    slow = train(cluster, data, "-peta=0.02", "-pmax_depth=3", "--tag", "slow")
    fast = train(cluster, data, "-peta=0.4", "-pmax_depth=3", "--rounds", 30)
    cluster.copse(
        "tune", data, *HELD_OUT, "--search", "eta=0.1,0.2", "--rounds", 50, "-pmax_depth=3"
    )
    for _ in range(9):
        cluster.copse("inspect", "absent", status=1)
    browser.driver.get(Api(cluster).url)

    def jobs() -> list[int]:
        return [int(row[1].split()[0]) for row in browser.rows("#jobs")]

    eventually(lambda: jobs() == list(range(12, 4, -1)))
    browser.driver.find_element("id", "job-filter").send_keys("SLOW train")
    eventually(lambda: jobs() == [1])
    browser.click("#jobs input")
    browser.driver.find_element("id", "job-filter").send_keys(Keys.BACKSPACE * 10)
    browser.driver.find_element("id", "job-state").send_keys("done")
    eventually(lambda: jobs() == [3, 2, 1])
    for job in (2, 3):
        browser.click(f"#jobs input[value='{job}']")
    browser.await_text("#job-choice", "Compare 3 jobs")
    browser.screenshot("jobs")
    browser.click("#job-choice a")

    browser.await_text("#compared-curves", "job 1", "job 2", "job 3, trial")
    for series in range(3):
        eventually(lambda name=f"series-{series}": browser.pixels("#compared-curves", name) > 20)
    options = {name: values for name, *values in browser.rows("#compared-options")}
    assert options["-p eta"][:2] == ["0.02", "0.4"] and options["rounds"] == ["100", "30", "50"]
    assert "-p max_depth" not in options
    scores = [f"{done['metrics']['valid-logloss']:.6g}" for done in (slow, fast)]
    assert ["valid-logloss", *scores] in [row[:3] for row in browser.rows("#compared-figures")]
    browser.screenshot("compared")


def test_a_chart_shows_the_job_that_is_open(
    new_cluster: Cluster, data: Path, browser: Browser
) -> None:
    http = ("--http", f"127.0.0.1:{free_port()}")
    cluster = new_cluster.start_scheduler(*http).add_workers("a")
    train(cluster, data, "--rounds", 200)
    short = train(cluster, data, "--rounds", 5)

    def assert_curve_ends_as(done: dict) -> None:
        last = f"{done['metrics']['valid-logloss']:.6g}"
        browser.await_text("#job-tiles", last)
        eventually(lambda: browser.pixels("#job-curves", "series-0") > 100)
        browser.focus("#job-curves .plot", Keys.END)
        browser.await_text("#tip", f"valid-logloss: {last}")

    open_job(browser, cluster, 1, "done")
    browser.focus("#job-curves .plot")
    plot = browser.driver.find_element("css selector", "#job-curves .u-over")
    ActionChains(browser.driver).move_to_element(plot).click_and_hold().move_by_offset(
        200, 0
    ).release().perform()
    browser.run("location.hash = '#jobs/2'")
    assert_curve_ends_as(short)

    cluster.scheduler.terminate()
    cluster.scheduler.wait()
    cluster.start_scheduler(*http)
    train(cluster, data, "--rounds", 1)
    assert_curve_ends_as(train(cluster, data, "--rounds", 5, "-peta=0.9"))


def test_the_keyboard_reaches_values_and_keeps_its_place(
    cluster: Cluster, data: Path, browser: Browser
) -> None:
    events = cluster.add_workers("a").copse("train", data, *HELD_OUT, "--json").events
    scores = [event["metrics"]["valid-logloss"] for event in events if event["event"] == "round"]
    browser.driver.get(Api(cluster).url)
    browser.await_text("#jobs", "1 train")
    browser.focus("#jobs a")
    train(cluster, data)
    browser.await_text("#jobs", "2 train")
    assert browser.text(":focus") == "1 train"
    browser.press(Keys.ENTER)
    browser.await_text("#job", "Job 1: ")

    browser.focus("#save-record", Keys.TAB)
    eventually(lambda: browser.run("return document.activeElement.matches('#job-curves .plot')"))
    browser.press(Keys.HOME, Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    assert browser.await_text("#tip", f"valid-logloss: {scores[2]:.6g}").split()[0] == "2"
    browser.press(Keys.ESCAPE)
    assert browser.text("#tip") == ""
    browser.focus("#job-stream .plot", Keys.ARROW_DOWN, Keys.END)
    browser.await_text("#tip", "train", "a, job 1")


def test_a_narrow_window_and_odd_text_hide_nothing(
    cluster: Cluster, trainer: Trainer, browser: Browser
) -> None:
    name, turned = "worker-" + "x" * 100, "\u202eelif"
    cluster.start_worker("w", "--name", name)
    rich = trainer.split(turned, table().assign(y=lambda frame: 3e9 * frame.a))
    done = train(cluster, rich, "-pobjective=reg:squarederror", "--rounds", 3)
    deep = Path(*["d" * 100] * 6)
    said = cluster.copse("inspect", deep, status=1).stderr.splitlines()[-1].removeprefix("copse: ")
    assert "\u202e" not in cluster.copse("jobs").stdout
    browser.driver.get(Api(cluster).url)
    wide = words(browser.await_text("#jobs", "2 inspect"))
    assert said in wide and "\\u202eelif" in wide and "\u202e" not in browser.text()
    assert browser.clipped("#jobs td *") == []
    headings = browser.text("#workers thead")

    browser.resize(390, 800)
    eventually(lambda: browser.run("return document.documentElement.scrollWidth") <= 390)
    assert words(browser.text("#jobs")) == wide and browser.text("#workers thead") == headings
    assert browser.run("return document.querySelector('#workers tbody tr').offsetHeight") < 120
    browser.run(
        "document.querySelector('#workers td:last-child').scrollIntoView({block: 'center'})"
    )
    assert browser.is_in_window("#workers td:last-child")
    browser.screenshot("narrow")

    open_job(browser, cluster, 1, f"{done['metrics']['valid-rmse']:.6g}")
    assert done["metrics"]["valid-rmse"] > 1e8
    # A label that reached the edge of the chart would have been cut there.
    assert sum(browser.opacities("#job-curves", 1)[1:]) == 0
    browser.focus("#job-curves .plot")
    browser.tap("#job-curves .u-over")
    browser.await_text("#tip", "valid-rmse: ")
    assert browser.is_in_window("#tip")
    browser.run("scrollBy(0, 200)")
    eventually(lambda: browser.text("#tip") == "")
    browser.screenshot("narrow-job")


def test_storage_and_gpus_are_shown(
    cluster: Cluster, s3: Folder, data: Path, browser: Browser, monkeypatch
) -> None:
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    s3.put("data/rows.parquet", (data / "part-0.parquet").read_bytes())
    cluster.add_workers("a", flags=["--gpus", "0,1,2"])
    flags = ["--label", "y", "--model", f"{s3.url}/m.ubj", "--rounds", 2, "--json"]
    usage = cluster.copse("train", f"{s3.url}/data/", *flags).done["storage"]
    open_job(browser, cluster, 1, "done")
    shown = browser.facts("#job-storage")
    assert shown["Listings"] == str(usage["requests"]["list"])
    assert shown["Writes"].startswith(f"{usage['requests']['write']}, for ")
    assert (
        shown["Reads"] == f"{usage['requests']['read']}, for {usage['bytes_read'] / 1024:.1f} KiB"
    )

    hold = cluster.start("run", "--task-gpus", 2, "--", "sleep", 60)
    browser.click("#job-back")
    browser.await_text("#workers", "2 of 3")
    assert "3 GPUs" in browser.text("#cluster-tiles") and browser.facts("#cluster-storage") == shown
    hold.terminate()
    hold.communicate()
