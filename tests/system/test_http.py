"""The scheduler's HTTP side: who may read it, the API, and Prometheus."""

import base64
import contextlib
import json
import re
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from cluster import BUILD, Cluster, copse, eventually, finish, start
from stores import Minio
from training import Trainer, table
from viewers import Api, fetch, program, start_endless_job
from web import Server, free_port, ranged

TOKEN = "0123456789abcdef-token"
PATHS = ("", "metrics", "api/v1/status", "api/v1/log", "nowhere")


def refusal(*flags: object, status: int = 2) -> str:
    scheduler = start(BUILD / "bin/copse-scheduler", "--listen", "127.0.0.1:0", *flags)
    return finish(scheduler, status).stderr


def test_without_a_token_only_this_machine_s_names_are_served(cluster: Cluster) -> None:
    url = Api(cluster).url
    assert url.startswith("http://127.0.0.1:")
    for host in ("localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:7787"):
        assert fetch(url, Host=host).status == 200
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ":80", ""):
        assert {fetch(url + path, Host=host).status for path in PATHS} == {403}
        assert fetch(f"{url}healthz", Host=host).text == "ok\n"


def test_another_address_needs_a_token_which_is_never_shown(new_cluster: Cluster, monkeypatch):
    assert "needs --http-token FILE" in refusal("--http", "0.0.0.0:0")
    assert "--http-token: cannot" in refusal("--http-token", "absent")
    for unfit in ("", "short", "two words that are long enough"):
        Path("token").write_text(unfit)
        assert "one word of 16 to 512" in refusal("--http-token", "token")
    Path("token").write_text(f"{TOKEN}\n")
    monkeypatch.setenv("COPSE_HTTP_TOKEN_FILE", "token")
    cluster = new_cluster.start_scheduler("--http", "0.0.0.0:0")
    url = f"http://127.0.0.1:{urlsplit(Api(cluster).url).port}/"

    def basic(pair: str) -> str:
        return f"Basic {base64.b64encode(pair.encode()).decode()}"

    for wrong in ("", TOKEN, f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0", basic(TOKEN), "Basic !"):
        assert {fetch(url + path, Authorization=wrong).status for path in PATHS} == {401}
    assert fetch(url).headers["WWW-Authenticate"].startswith("Basic")
    assert fetch(f"{url}healthz").text == "ok\n"
    for right in (f"Bearer {TOKEN}", basic(f"anyone:{TOKEN}")):
        answers = [fetch(url + path, Authorization=right, Host="head.example") for path in PATHS]
        assert [answer.status for answer in answers] == [200, 200, 200, 200, 404]
        assert TOKEN not in "".join(answer.text for answer in answers) + cluster.log("scheduler")


def test_only_a_port_that_was_asked_for_has_to_be_free(cluster: Cluster, tmp_path: Path) -> None:
    taken = urlsplit(Api(cluster).url).netloc
    assert f"--http: cannot listen on {taken}" in refusal("--http", taken, status=1)
    assert "is not an address" in refusal("--http", "localhost:web")
    for name, flags in (("second", ()), ("silent", ("--http", "off"))):
        other = Cluster(tmp_path / name).start_scheduler(*flags)
        url = other.status().get("dashboard")
        assert url is None if flags else taken not in url and fetch(url).status == 200
        other.stop()


def test_wrong_requests_are_explained_and_change_nothing(cluster: Cluster) -> None:
    url = f"{Api(cluster).url}api/v1/"
    for path, status, words in [
        ("jobs/7", 404, "there is no job 7"),
        (f"jobs/{'9' * 30}/events", 404, "there is no job"),
        ("jobs/", 404, "ask for status"),
        ("log?from=-1", 400, "whole number"),
        ("log?form=1", 400, "only the parameter from"),
        ("status?%ff", 400, "no parameter"),
    ]:
        answer = fetch(url + path)
        assert answer.status == status and words in answer.json["error"]
    assert fetch(f"{url}status", "DELETE").status == 405
    assert fetch(f"{url}log?from={2**62}").json["lines"] == []


def test_viewers_that_stall_hold_up_nothing(cluster: Cluster, trainer: Trainer) -> None:
    cluster.add_workers("w")
    api, data = Api(cluster), trainer.split("data", table())
    address = urlsplit(api.url)
    with contextlib.ExitStack() as stack:
        for number in range(20):
            viewer = stack.enter_context(socket.socket())
            viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            viewer.connect((address.hostname, address.port))
            request = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
            viewer.sendall(request * 50 if number % 2 else request[:20])
        cluster.copse("train", data, "--label", "y", "--model", "m.ubj", "--rounds", 5)
        assert fetch(f"{api.url}healthz").status == 200
        eventually(lambda: fetch(f"{api.url}api/v1/jobs/1").json.get("state") == "done")


def test_history_is_bounded(cluster: Cluster, connect) -> None:
    cluster.add_workers("w")
    api, client = Api(cluster), connect()
    for _ in range(5):
        client.gather(*client.map("join", ["x"] * 4000))
    (lane,) = api("timeline")["lanes"]
    assert sum(span["tasks"] for span in lane["spans"]) == 20_000 and len(lane["spans"]) <= 192
    assert api("timeline?worker=x")["lanes"] == []


def test_a_worker_s_load_is_measured(cluster: Cluster, trainer: Trainer) -> None:
    cluster.add_workers("a", "b")
    api = Api(cluster)
    job = start_endless_job(cluster, trainer.split("data", table(60_000)))

    def is_busy(worker: dict) -> bool:
        return (
            0.02 < worker["processor_cores"] < 1.5
            and worker["scratch_free_bytes"] > 0
            and 30_000 * 8 < worker["scratch_bytes"] < 2**23
            and worker["sent_bytes_per_second"] > 10_000
            and worker["rows"] == 30_000
        )

    eventually(lambda: all(map(is_busy, api("status")["workers"])))
    cluster.copse("cancel", job)
    assert [worker["rows"] for worker in api("status")["workers"]] == [0, 0]
    cluster.copse("load", "data", "--label", "y", "--name", "kept")
    assert [worker["rows"] for worker in api("status")["workers"]] == [30_000, 30_000]
    cluster.copse("unload", "kept")
    assert [worker["rows"] for worker in api("status")["workers"]] == [0, 0]


def test_the_worker_that_is_late_at_the_barrier_is_named(cluster: Cluster, trainer: Trainer):
    data = trainer.split("data", table(), files=2)
    cluster.add_workers("a", "b")
    api, is_held = Api(cluster), [True]

    def serve(asked):
        if asked.path == "/part-1.parquet" and api("jobs/1").get("phase") == "load":
            eventually(lambda: not is_held)
        return ranged(asked, (data / asked.path[1:]).read_bytes(), {})

    with Server(serve) as server:
        urls = [f"{server.url}/part-{i}.parquet" for i in range(2)]
        job = cluster.start("train", *urls, "--label", "y", "--model", "m.ubj", "--rounds", 2)
        late = eventually(lambda: (api("status")["jobs"] or [{}])[0].get("straggler"))
        assert late["reason"].startswith("still loading")
        is_held.clear()
        finish(job)
    details = api("jobs/1")
    assert details["straggler"]["worker"] == late["worker"]
    for lane in details["timeline"]["lanes"]:
        waits = [s["to_ms"] - s["from_ms"] for s in lane["spans"] if s["work"] == "barrier"]
        assert (sum(waits) >= 1000) == (lane["name"] != late["worker"])


def test_the_rank_that_others_wait_for_is_named(cluster: Cluster, trainer: Trainer) -> None:
    """Rows go by threads, so b has five times as many, and only one thread to train on them."""
    cluster.add_workers("a").add_workers("b", threads=5)
    api = Api(cluster)
    job = start_endless_job(cluster, trainer.split("data", table(600_000)), "-p", "nthread=1")
    eventually(lambda: "in training" in api(f"jobs/{job}").get("straggler", {}).get("reason", ""))
    assert api(f"jobs/{job}")["straggler"]["worker"] == "b"
    eventually(lambda: api("jobs")["jobs"][0].get("straggler", {}).get("worker") == "b")
    eventually(lambda: '"straggler"' in cluster.copse("jobs", "--json").stdout)
    cluster.copse("cancel", job)


def test_a_job_s_history_survives_a_restart(new_cluster: Cluster, trainer: Trainer) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("w")
    data = trainer.split("data", table())
    cluster.copse("train", data, "--label", "y", "--model", "m.ubj", "--rounds", 7)
    before = Api(cluster)("jobs/1")
    assert before["rounds"] == 7
    works = [span["work"] for span in before["timeline"]["lanes"][0]["spans"]]
    assert works.index("load") < works.index("matrix") < works.index("train")
    cluster.scheduler.terminate()
    cluster.scheduler.wait()
    assert Api(cluster.start_scheduler("--state", "state"))("jobs/1") == before


def test_storage_is_counted_and_signatures_stay_out(cluster: Cluster, minio: Minio) -> None:
    minio.put("watched/a.csv", b"x,y\n1,0\n2,1\n")
    cluster.add_workers("w")
    api, data = Api(cluster), minio.presign("GET", "watched/a.csv")
    flags = ("--model", "m.ubj", "--rounds", 1, "--json")
    usage = cluster.copse("train", data, "--label", "y", *flags).done["storage"]
    assert api("jobs/1")["storage"] == usage
    assert api("status")["storage"]["requests"] == usage["requests"]
    cluster.copse("train", f"{data}0", "--label", "y", *flags, status=1)
    views = [f"jobs/{job}{part}" for job in (1, 2) for part in ("", "/events", "/report")]
    shown = [fetch(f"{api.url}api/v1/{view}").text for view in (*views, "status", "log")]
    assert all("watched/a.csv" in text for text in shown[2:]) and "Signature=" not in "".join(shown)


def test_prometheus_scrapes_a_job_s_rounds(new_cluster: Cluster, trainer: Trainer) -> None:
    prometheus, name = program("prometheus"), 'a "quoted" \\ name\nof two lines'
    Path("token").write_text(TOKEN)
    cluster = new_cluster.start_scheduler("--http-token", "token")
    cluster.start_worker("w", "--name", name)
    scrape = {
        "job_name": "copse",
        "scrape_interval": "200ms",
        "authorization": {"credentials_file": "token"},
        "static_configs": [{"targets": [urlsplit(Api(cluster).url).netloc]}],
    }
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    address = f"127.0.0.1:{free_port()}"

    def query(text: str) -> list[tuple[dict, float]]:
        with contextlib.suppress(OSError, ValueError):
            found = fetch(f"http://{address}/api/v1/query?query={quote(text)}").json["data"]
            return [(series["metric"], float(series["value"][1])) for series in found["result"]]
        return []

    # Its files would otherwise go to ./data, among the rows.
    options = (f"--web.listen-address={address}", "--storage.tsdb.path=series")
    with subprocess.Popen([prometheus, *options]) as server:
        try:
            flags = ("--label", "y", "--model", "m.ubj", "--rounds", 23, "--json")
            done = cluster.copse("train", trainer.split("data", table()), *flags).done
            eventually(lambda: query('copse_jobs{state="done"} == 1'))
            ((labels, rounds),) = query("copse_job_rounds")
            assert (labels["job_id"], labels["kind"], rounds) == ("1", "train", 23)
            ((labels, score),) = query("copse_job_score")
            assert score == pytest.approx(done["metrics"][labels["metric"]])
            assert query("copse_worker_threads")[0][0]["worker"] == name
        finally:
            server.terminate()


def test_only_so_many_jobs_get_series(cluster: Cluster) -> None:
    api = Api(cluster)
    flags = ("--rows", 1, "--features", 1, "--detach")
    for job in [cluster.start("generate", "out", *flags) for _ in range(40)]:
        finish(job)
    text = fetch(f"{api.url}metrics").text
    assert len(re.findall(r"^copse_job_seconds\{", text, re.M)) == 32
    assert 'copse_jobs{state="waiting"} 40\n' in text


def test_the_private_cluster_says_where_its_dashboard_is(trainer: Trainer) -> None:
    data = trainer.split("data", table())
    flags = ("--label", "y", "--model", "m.ubj", "--rounds", 10**6)
    job = start(BUILD / "bin/copse", "train", data, *flags, "--report", "r.html")
    job.stderr.readline()
    url = job.stderr.readline().removeprefix("Its dashboard is at ").strip()
    eventually(lambda: fetch(f"{url}api/v1/jobs/1").json.get("rounds"))
    job.terminate()
    assert "cancelled" in finish(job, 1).stderr
    assert '"state":"cancelled"' in Path("r.html").read_text()
    assert "--report: " in copse("train", data, *flags, "--report", "no/r.html", status=1).stderr
