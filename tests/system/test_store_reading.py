"""Listing and reading through real S3 and Azure servers, the GCS mock and plain HTTP."""

import datetime
import gzip
import io
import ipaddress
import json
import os
import ssl
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster import BUILD, eventually
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from gcs_mock import Gcs
from store_fixtures import Folder
from stores import Minio
from tables import Refused, read
from web import Reply, Request, Server, make_faulty, ranged

NUMBERS = list(range(200_000))
LONG = ("n\n" + "".join(f"{n}\n" for n in NUMBERS)).encode()


def one_row(number: int) -> bytes:
    return f"n\n{number}\n".encode()


def test_awkward_keys_globs_and_hive_folders(bucket: Folder) -> None:
    names = ["k=a b/c+d", "k=a%2Fb/50%.csv", "k=é/ü & <x>#.csv", "k=z/[1]"]
    for number, name in enumerate(names):
        bucket.put(name, one_row(number))
    for name in ("_SUCCESS", "_temporary/0", "k=z/.crc", "k=y_$folder$"):
        bucket.put(name, b"PAR1")
    bucket.store.put(f"{bucket.prefix}-old/part", one_row(9))
    assert read(bucket.url, env=bucket.env) == {"n": [0, 1, 3, 2], "k": ["a b", "a/b", "z", "é"]}
    assert read(f"{bucket.url}/k=*/*.csv", env=bucket.env)["n"] == [1, 2]
    for number, name in enumerate(names):
        assert read(f"{bucket.url}/{name}", env=bucket.env) == {"n": [number]}


def test_a_manifest_needs_no_listing(bucket: Folder, tmp_path: Path) -> None:
    bucket.put("a", one_row(1))
    bucket.put("b", one_row(2))
    bucket.put("set.manifest", b"b\t4\na\n")
    (tmp_path / "urls.txt").write_text(f"{bucket.url}/b\n{bucket.url}/a\n")
    assert read(tmp_path / "urls.txt", env=bucket.env) == {"n": [2, 1]}
    assert read(f"{bucket.url}/set.manifest", env=bucket.env) == {"n": [2, 1]}
    assert bucket.proxy.counts() == {"GET": 5}


@pytest.mark.parametrize(
    ("folder", "metadata", "listings"),
    [
        ("day=1", "_delta_log/00000000000000000000.json", 2),
        ("Day=1", "_delta_log/00000000000000000000.json", 3),
        ("data", "metadata/v1.metadata.json", 4),
    ],
)
def test_a_table_is_known_after_one_page_of_its_files(
    gcs: Gcs, folder: str, metadata: str, listings: int
) -> None:
    for number in range(5500):
        gcs.put(f"table/{folder}/{number}.parquet", b"rows")
    gcs.put(f"table/{metadata}", b"{")
    with pytest.raises(Refused, match=r"no protocol action|v1.metadata.json"):
        read("gs://box/table", env=gcs.env(gcs.url))
    assert gcs.counts()["LIST"] == listings


def test_a_large_neighbour_costs_one_page(gcs: Gcs) -> None:
    for number in range(2500):
        gcs.put(f"data-old/{number}", b"old")
        gcs.put(f"data2/{number}", b"other")
    gcs.put("data/part", one_row(1))
    assert read("gs://box/data", env=gcs.env(gcs.url)) == {"n": [1]}
    assert gcs.counts() == {"POST": 1, "LIST": 2, "GET": 1}


def test_workers_share_an_object_by_ranges(bucket: Folder) -> None:
    values, file = np.random.default_rng(0).random((4, 200_000)), io.BytesIO()
    table = pa.table({f"c{i}": column for i, column in enumerate(values)})
    pq.write_table(table, file, row_group_size=25_000, use_dictionary=False)
    bucket.put("big", file.getvalue())
    assert read(bucket.url, workers=2, env=bucket.env) == table.to_pydict()
    gets = [request for request in bucket.proxy.requests if not request.is_listing]
    assert all("Range" in request.headers for request in gets)
    assert len(gets) <= 6  # for each worker: the head, the footer and its merged row groups


def test_cut_bodies_resume_where_they_broke(bucket: Folder) -> None:
    bucket.put("long", LONG)

    def cutting(request: Request) -> Reply:
        reply = bucket.proxy.forward(request)
        reply.cut_at = 500_001
        return reply

    bucket.proxy.answer = cutting
    assert read(bucket.url, env=bucket.env)["n"] == NUMBERS
    ranges = [request.headers["Range"] for request in bucket.proxy.requests[1:]]
    assert ranges == [None, "bytes=500001-", "bytes=1000002-"]


def test_an_object_replaced_after_the_listing_is_refused(bucket: Folder) -> None:
    bucket.put("part", one_row(1))

    def replacing(request: Request) -> Reply:
        if not request.is_listing:
            bucket.put("part", one_row(2))
        return bucket.proxy.forward(request)

    bucket.proxy.answer = replacing
    with pytest.raises(Refused, match=f"{bucket.url}/part: status 412.*replaced.*credentials"):
        read(bucket.url, env=bucket.env)


def test_nothing_to_read_is_named(bucket: Folder) -> None:
    with pytest.raises(Refused, match=f"{bucket.url}: status 200.*no data files.*credentials"):
        read(bucket.url, env=bucket.env)
    with pytest.raises(Refused, match="://absent/x: status 404.*credentials"):
        read(f"{bucket.store.scheme}://absent/x", env=bucket.env)
    bucket.put("_delta_log/0.json", b"{}")
    with pytest.raises(Refused, match="Delta"):
        read(bucket.url, env=bucket.env)


def test_the_right_region_is_learnt_once(s3: Folder) -> None:
    s3.put("a", one_row(1))
    assert read(s3.url, env=s3.env | {"AWS_REGION": "us-west-2"}) == {"n": [1]}
    assert s3.proxy.counts() == {"LIST": 2, "GET": 1}


def test_an_object_that_cannot_be_listed_can_still_be_read(s3: Folder) -> None:
    s3.put("a", one_row(1))
    s3.proxy.answer = lambda request: (
        Reply(403) if request.is_listing else s3.proxy.forward(request)
    )
    assert read(f"{s3.url}/a", env=s3.env) == {"n": [1]}


def test_gzip_encoded_objects_arrive_as_stored(gcs: Gcs) -> None:
    gcs.put("a.csv", gzip.compress(one_row(5)), gzip_encoded=True)
    assert read("gs://box/a.csv", env=gcs.env(gcs.url)) == {"n": [5]}


MANY_ROWS = b"n\n" + b"".join(b"%d\n" % n for n in range(10_000, 15_000))


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_gzip_encoded_objects_are_whole_with_hmac_keys(gcs: Gcs, scheme: str) -> None:
    gcs.put("a.csv", gzip.compress(MANY_ROWS), gzip_encoded=True)
    env = {"COPSE_GCS_ENDPOINT": gcs.url, "AWS_ENDPOINT_URL": gcs.url}
    for prefix in ("GS", "AWS"):
        env |= {f"{prefix}_ACCESS_KEY_ID": "id", f"{prefix}_SECRET_ACCESS_KEY": "secret"}
    assert read(f"{scheme}://box/a.csv", env=env) == {"n": list(range(10_000, 15_000))}


@pytest.mark.parametrize("framing", ["chunks", "none"])
@pytest.mark.parametrize("listed", [2 + 6 * 100, 2 + 6 * 333, 20_000, len(MANY_ROWS) - 1])
def test_a_body_past_its_listed_size_is_refused(gcs: Gcs, framing: str, listed: int) -> None:
    gcs.put("a.csv", MANY_ROWS[:listed])
    gcs.answer = lambda request: (
        Reply(200, MANY_ROWS, framing=framing)
        if request.path == "/box/a.csv"
        else gcs.route(request)
    )
    with pytest.raises(Refused, match=f"a.csv: it runs past the {listed} bytes"):
        read("gs://box/a.csv", env=gcs.env(gcs.url))
    gcs.put("a.csv", MANY_ROWS)
    assert len(read("gs://box/a.csv", env=gcs.env(gcs.url))["n"]) == 5000


def test_a_body_that_only_the_connection_ends_is_asked_for_again(tmp_path: Path) -> None:
    cuts = [None, None, 602]

    def answer(_: Request) -> Reply:
        return Reply(200, MANY_ROWS, cut_at=cuts.pop(), framing="none")

    with Server(answer) as server:
        (manifest := tmp_path / "all.manifest").write_text(f"{server.url}/a.csv\n")
        assert len(read(manifest)["n"]) == 5000 and not cuts
        cuts += [602, 1202]
        with pytest.raises(Refused, match="it ends at another place each time"):
            read(manifest)
        server.answer = lambda _: Reply(202)
        with pytest.raises(Refused, match="status 202: the reply does not hold the file"):
            read(manifest)


def listing(inner: str) -> bytes:
    return f"<ListBucketResult>{inner}</ListBucketResult>".encode()


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (listing("<Contents>"), "status 200.*malformed XML"),
        (b"<html>Welcome</html>", "status 200.*endpoint"),
        (listing("<Contents><Key>d/a</Key></Contents>"), "status 200.*name or size"),
        (listing("<IsTruncated>true</IsTruncated>"), "status 200.*no token"),
        (listing("<NextContinuationToken>t</NextContinuationToken>"), "status 200.*never end"),
        (listing("<a>" * 99 + "</a>" * 99), "status 200.*malformed XML"),
    ],
)
def test_a_malformed_listing_is_refused(page: bytes, message: str) -> None:
    with Server(lambda _: Reply(200, page)) as server:
        env = {"AWS_ENDPOINT_URL": server.url}
        with pytest.raises(Refused, match=f"s3://box/d/: {message}.*credentials: none"):
            read("s3://box/d/", env=env)


def test_an_endpoint_that_is_not_there_fails_soon() -> None:
    with pytest.raises(Refused, match="cannot list s3://box/d.*4 attempts"):
        read("s3://box/d")


def test_http_redirects_ranges_and_servers_without_them() -> None:
    def answer(request: Request) -> Reply:
        if request.path == "/moved":
            return Reply(302, headers={"Location": "/ranges"})
        return ranged(request, LONG, {}) if request.path == "/ranges" else Reply(200, LONG)

    with Server(answer) as server:
        assert read(f"{server.url}/moved", workers=3)["n"] == NUMBERS
        faults = make_faulty(server, seed=1, refused=0, cut=0.7)
        assert read(f"{server.url}/whole", workers=3)["n"] == NUMBERS
        assert faults


def test_a_stalled_body_resumes() -> None:
    def answer(request: Request) -> Reply:
        if "Range" in request.headers:
            return ranged(request, LONG, {})
        return Reply(200, LONG, cut_at=1001, stall_s=170)

    with Server(answer) as server:
        assert read(server.url, env={"COPSE_STORE_TIMEOUT": "1s"})["n"] == NUMBERS
        assert server.requests[-1].headers["Range"] == "bytes=1001-"


def test_a_web_file_that_changes_is_refused() -> None:
    versions = iter(['"1"', '"2"'])
    server = Server(lambda request: ranged(request, one_row(1), {"ETag": next(versions)}))
    with server, pytest.raises(Refused, match="replaced"):
        read(server.url)


def test_a_signed_url_works_and_is_never_shown(minio: Minio) -> None:
    minio.put("signed/a b", b"n\n1\n2\nx\n")
    url = minio.presign("GET", "signed/a b")
    assert read(url, drop_bad_rows=True) == {"n": [1, 2]}
    for wrong in (url, f"{url}0", url.replace("://", "://me:Signature@")):
        with pytest.raises(Refused, match=r"signed/a%20b\?\*\*\*") as refusal:
            read(wrong)
        assert "Signature=" not in str(refusal.value) and "Signature@" not in str(refusal.value)


def self_signed(path: Path) -> ssl.SSLContext:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


def test_certificates_are_verified(s3: Folder, tmp_path: Path) -> None:
    s3.put("a", one_row(1))
    with Server(s3.proxy.forward, self_signed(tmp_path / "ca.pem")) as server:
        env = s3.store.env(server.url)
        with pytest.raises(Refused, match=f"{s3.url}: .*certificate.*SSL_CERT_FILE.*credentials"):
            read(s3.url, env=env)
        for variable in ("AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            trusting = env | {"CURL_CA_BUNDLE": "", variable: str(tmp_path / "ca.pem")}
            assert read(s3.url, env=trusting) == {"n": [1]}


def test_downloads_run_ahead_of_the_reader_but_only_so_far(gcs: Gcs) -> None:
    for number in range(400):
        gcs.put(f"d/{number:03}", one_row(number))
    seen_meanwhile = []

    def holding_the_first(request: Request) -> Reply:
        if request.path.endswith("/000"):
            eventually(lambda: gcs.counts()["GET"] > 128)
            time.sleep(0.2)
            seen_meanwhile.append(gcs.counts()["GET"])
        return gcs.route(request)

    gcs.answer = holding_the_first
    assert read("gs://box/d", env=gcs.env(gcs.url))["n"] == list(range(400))
    assert seen_meanwhile == [129]


def test_threads_share_a_token_connections_and_kept_files(gcs: Gcs, tmp_path: Path) -> None:
    files = [one_row(number) for number in range(640)]
    for number, contents in enumerate(files):
        gcs.put(f"d/{number:03}", contents)
    gate, seen_meanwhile = threading.Lock(), []

    def holding_all(request: Request) -> Reply:
        with gate:
            if "GET" in gcs.counts() and not seen_meanwhile:
                eventually(lambda: gcs.counts()["GET"] > 64)
                time.sleep(0.5)
                seen_meanwhile.append(gcs.counts()["GET"])
        return gcs.route(request)

    gcs.answer = holding_all
    command = [str(BUILD / "tools/read_in_threads"), "gs://box/d", "64"]
    output = subprocess.check_output(
        command, env=os.environ | gcs.env(gcs.url), cwd=tmp_path, timeout=60
    )
    first, second = map(json.loads, output.splitlines())
    assert first["sum"] == second["sum"] == sum(b"".join(files))
    assert first["storage"]["requests"]["read"] == 640
    assert second["storage"] is None
    assert gcs.counts() == {"POST": 1, "LIST": 1, "GET": 640}
    assert 64 < seen_meanwhile[0] <= 128
