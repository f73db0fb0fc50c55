"""Whole jobs on object stores: the same model as from disk, with the fewest requests."""

import io
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from cluster import Cluster, copse
from gcs_mock import Gcs
from store_fixtures import Folder
from stores import USER, Azurite, Minio, call
from web import Reply, Request, Server, make_faulty, refusal

SHAPE = ("--rows", 3200, "--features", 6, "--partitions", 16)
TRAINING = ("--label", "label", "--rounds", 3, "--local", 2, "--threads", 1, "--json")


def use(monkeypatch: pytest.MonkeyPatch, env: dict[str, str]) -> None:
    for name, value in env.items():
        monkeypatch.setenv(name, value)


def test_jobs_give_what_they_give_on_disk(bucket: Folder, monkeypatch: pytest.MonkeyPatch) -> None:
    use(monkeypatch, bucket.env)
    folder = "a b+c=é 50%"
    data, model = f"{bucket.url}/{folder}", f"{bucket.url}/m.ubj"
    copse("generate", folder, *SHAPE)
    copse("train", folder, "--model", "disk.ubj", *TRAINING)
    written = copse("generate", data, *SHAPE, "--json").done["storage"]
    assert written["requests"]["write"] == bucket.proxy.counts()["PUT"] == 16

    bucket.proxy.requests.clear()
    usage = copse("train", data, "--model", "bucket.ubj", *TRAINING).done["storage"]
    assert bucket.proxy.counts() == {"LIST": 1, "GET": 16}
    assert usage["requests"] == {"list": 1, "read": 16, "write": 0, "delete": 0}
    assert usage["bytes_read"] == written["bytes_written"] and usage["bytes_per_second"] > 0
    price = 1.1 if bucket.store.scheme == "az" else 1
    assert usage["cost_usd"] == pytest.approx(price * (5 + 16 * 0.4) / 1e6)
    copse("train", data, "--model", model, *TRAINING)
    assert bucket.get("m.ubj") == Path("bucket.ubj").read_bytes() == Path("disk.ubj").read_bytes()

    copse("predict", folder, "--model", "disk.ubj", "--out", "disk.csv")
    copse("predict", data, "--model", model, "--out", f"{bucket.url}/scores.csv", "--local", 2)
    assert bucket.get("scores.csv") == Path("disk.csv").read_bytes()
    copse("predict", data, "--model", model, "--out", f"{bucket.url}/scores")
    assert bucket.get("scores/_SUCCESS") == b""
    assert copse("inspect", f"{bucket.url}/scores", "--json").done["rows"] == 3200


def test_2500_objects_take_3_listings(s3: Folder, minio: Minio, monkeypatch) -> None:
    use(monkeypatch, s3.env)
    minio.put_many(
        {f"{s3.prefix}/{n}.csv": f"x,label\n{n},{n % 2}\n".encode() for n in range(2500)}
    )
    assert copse("train", s3.url, "--model", "m.ubj", *TRAINING).done["rows"] == 2500
    assert s3.proxy.counts() == {"LIST": 3, "GET": 2500}
    assert s3.proxy.connections <= 3 * 32


def test_throttling_and_cut_bodies_leave_the_model_unchanged(s3: Folder, monkeypatch) -> None:
    use(monkeypatch, s3.env)
    copse("generate", s3.url, "--rows", 6000, "--features", 6, "--partitions", 60)
    copse("train", s3.url, "--model", "calm.ubj", *TRAINING)
    faults = make_faulty(s3.proxy, seed=1, refused=0.3, cut=0.1)
    usage = copse("train", s3.url, "--model", "rough.ubj", *TRAINING).done["storage"]
    assert Path("rough.ubj").read_bytes() == Path("calm.ubj").read_bytes()
    assert set(faults) == {"refused", "cut"} and usage["retries"] == len(faults)


def test_text_is_fetched_once_even_if_it_is_read_twice(s3: Folder, monkeypatch) -> None:
    use(monkeypatch, s3.env)
    s3.put("a", b"code,label\n007,0\n008,1\n")
    s3.put("b", b"code,label\nA,0\nB,1\nC,1\n")
    assert "reading again" in copse("train", s3.url, "--model", "m.ubj", *TRAINING).stdout
    assert s3.proxy.counts() == {"LIST": 1, "GET": 2}


LARGE = ("--rows", 110_000, "--features", 50, "--partitions", 1)


def test_a_large_file_goes_up_in_parts(bucket: Folder, monkeypatch) -> None:
    use(monkeypatch, bucket.env)
    copse("generate", "disk", *LARGE)
    assert "list prices" in copse("generate", bucket.url, *LARGE).stdout
    (file,) = Path("disk").glob("*.parquet")
    assert bucket.get(file.name) == file.read_bytes()
    assert max(len(request.body) for request in bucket.proxy.requests) == 16 << 20


def test_an_upload_is_retried_or_else_aborted(gcs: Gcs, monkeypatch) -> None:
    use(monkeypatch, gcs.env(gcs.url))
    late_errors = [Reply(200, b" <Error><Code>InternalError</Code></Error>")]

    def completing_late(request: Request) -> Reply:
        is_completion = request.method == "POST" and "uploadId" in request.query
        return late_errors.pop() if is_completion and late_errors else gcs.route(request)

    gcs.answer = completing_late
    assert copse("generate", "gs://box/a", *LARGE, "--json").done["storage"]["retries"] == 1
    gcs.objects.clear()
    gcs.answer = lambda request: (
        refusal(403, "Full") if request.query.get("partNumber") == "2" else gcs.route(request)
    )
    assert "403 Full" in copse("generate", "gs://box/a", *LARGE, status=1).stderr
    assert (gcs.objects, gcs.uploads, gcs.counts()["DELETE"]) == ({}, {}, 1)


def test_a_few_columns_of_a_large_file_are_fetched_alone(s3: Folder, monkeypatch) -> None:
    use(monkeypatch, s3.env)
    copse("generate", "disk", "--rows", 200_000, "--features", 50, "--partitions", 1)
    file = io.BytesIO()
    pq.write_table(pq.read_table("disk"), file, use_dictionary=False)
    s3.put("wide", file.getvalue())
    job = ("train", s3.url, "--label", "label", "--features", "f20,f21", "--model", "m.ubj")
    usage = copse(*job, "--rounds", 1, "--threads", 1, "--json").done["storage"]
    assert usage["requests"]["read"] <= 4 and usage["bytes_read"] < file.tell() / 8


def test_credentials_and_signatures_stay_out_of_sight(cluster: Cluster, minio: Minio) -> None:
    minio.put("sight/a.csv", b"x,label\n1,0\n2,1\n")
    cluster.add_workers("w")
    data, model = minio.presign("GET", "sight/a.csv"), minio.presign("PUT", "sight/m.json")
    runs = [
        cluster.copse("train", data, "--label", "label", "--model", model, "--rounds", 1),
        cluster.copse("train", data, "--label", "other", "--model", model, "--json", status=1),
        cluster.copse("train", f"{data}0", "--label", "label", "--model", model, status=1),
        *(cluster.copse(*words) for words in (["jobs"], ["status", "--json"], ["logs", 1])),
    ]
    assert minio.get("sight/m.json").startswith(b'{"learner"')
    shown = [text for run in runs for text in (run.stdout, run.stderr)]
    assert "Signature=" not in "".join([*shown, cluster.log("w"), cluster.log("scheduler")])


def test_a_model_that_cannot_be_written_is_found_before_training(
    bucket: Folder, monkeypatch
) -> None:
    use(monkeypatch, bucket.env)
    Path("a.csv").write_text("x,label\n1,0\n2,1\n")
    model = f"{bucket.store.scheme}://absent/m.ubj"
    run = copse("train", "a.csv", "--model", model, *TRAINING, status=1)
    assert f"cannot write {model}: status 404" in run.stderr
    assert "round" not in [event["event"] for event in run.events]


def test_a_bucket_with_object_lock_gets_checksums(s3: Folder, monkeypatch) -> None:
    def answer(request: Request) -> Reply:
        if request.method == "PUT" and "Content-MD5" not in request.headers:
            return refusal(400, "InvalidRequest")
        return s3.proxy.forward(request)

    use(monkeypatch, s3.env)
    s3.proxy.answer = answer
    copse("generate", "data", *SHAPE)
    copse("train", "data", *TRAINING, "--model", f"{s3.url}/m.ubj")
    assert b"learner" in s3.get("m.ubj")


@pytest.mark.parametrize("signed_type", [None, "application/octet-stream"])
def test_a_signed_url_gets_the_type_that_it_was_signed_for(signed_type: str | None) -> None:
    def answer(request: Request) -> Reply:
        is_signed = request.headers["Content-Type"] == signed_type
        return Reply() if is_signed else refusal(403, "SignatureDoesNotMatch")

    copse("generate", "data", *SHAPE)
    with Server(answer) as server:
        copse("train", "data", *TRAINING, "--model", f"{server.url}/m.ubj?Signature=x")
    assert b"learner" in server.requests[-1].body


def test_trying_a_blob_leaves_no_block_behind(azurite: Azurite, monkeypatch) -> None:
    Path("x.csv").write_text("label,a\n")
    use(monkeypatch, azurite.env(f"http://{azurite.address}"))
    said = copse("train", "x.csv", *TRAINING, "--model", "az://box/tried.ubj", status=1).stderr
    assert "no rows" in said
    blocks = f"/{USER}/box/tried.ubj?comp=blocklist&blocklisttype=all&{azurite.sas}"
    with pytest.raises(FileNotFoundError, match="404"):
        call(azurite.address, "GET", blocks)
