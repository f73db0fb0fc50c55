"""MinIO and Azurite on loopback, with just enough of a client to fill and check them."""

import base64
import contextlib
import hashlib
import hmac
import http.client
import io
import os
import re
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote, urlencode

from web import free_port

USER, SECRET = "copse", "copse-secret"
AZURITE = Path(__file__).parents[2] / "build/azurite/node_modules/.bin/azurite-blob"


def call(
    address: str, method: str, target: str, body: bytes = b"", headers: dict[str, str] | None = None
) -> bytes:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request(method, target, body, headers or {})
        reply = connection.getresponse()
        content = reply.read()
    if reply.status >= 300 and b"BucketAlreadyOwnedByYou" not in content:
        raise FileNotFoundError(f"{method} {target}: {reply.status} {content[:300]!r}")
    return content


@contextlib.contextmanager
def running(command: list[str], env: dict[str, str], make_bucket: Callable) -> Iterator[None]:
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    make_bucket()
                    break
                except OSError as refusal:
                    assert server.poll() is None and time.monotonic() < deadline, refusal
                    time.sleep(0.1)
            yield
        finally:
            server.kill()


class Minio:
    scheme, region = "s3", "eu-north-1"

    def __init__(self) -> None:
        self.address = f"127.0.0.1:{free_port()}"

    def settings(self, folder: Path) -> dict[str, str]:
        env = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off"}
        env |= {"MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "HOME": str(folder)}
        return env | {"MINIO_SITE_REGION": self.region, "MINIO_API_ODIRECT": "off"}

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator["Minio"]:
        command = ["minio", "server", str(folder / "data"), "--address", self.address, "--quiet"]
        with running(command, self.settings(folder), lambda: self.call("PUT", "/box")):
            yield self

    def env(self, url: str) -> dict[str, str]:
        keys = {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": SECRET}
        return keys | {"AWS_ENDPOINT_URL": url, "AWS_REGION": self.region}

    def signature(self, stamp: str, service: str, *canonical: str) -> str:
        scope = [stamp[:8], self.region, service, "aws4_request"]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{SECRET}".encode()
        for part in [*scope, f"AWS4-HMAC-SHA256\n{stamp}\n{'/'.join(scope)}\n{digest}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()

    def call(
        self, method: str, target: str, body: bytes = b"", service: str = "s3", **extra: str
    ) -> bytes:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        headers = {"host": self.address, "x-amz-content-sha256": digest, "x-amz-date": stamp}
        headers |= {name.replace("_", "-"): value for name, value in extra.items()}
        names = ";".join(sorted(headers))
        lines = "".join(f"{name}:{headers[name]}\n" for name in sorted(headers))
        path, _, query = target.partition("?")
        signature = self.signature(stamp, service, method, path, query, lines, names, digest)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={USER}/{stamp[:8]}/{self.region}/{service}/aws4_request,"
            f" SignedHeaders={names}, Signature={signature}"
        )
        return call(self.address, method, target, body, headers)

    def presign(self, method: str, key: str) -> str:
        stamp, path = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), quote(f"/box/{key}")
        fields = {
            "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
            "X-Amz-Credential": f"{USER}/{stamp[:8]}/{self.region}/s3/aws4_request",
            "X-Amz-Date": stamp,
            "X-Amz-Expires": "3600",
            "X-Amz-SignedHeaders": "host",
        }
        query, host = urlencode(fields), f"host:{self.address}\n"
        signed = self.signature(stamp, "s3", method, path, query, host, "host", "UNSIGNED-PAYLOAD")
        return f"http://{self.address}{path}?{query}&X-Amz-Signature={signed}"

    def temporary_keys(self) -> dict[str, str]:
        """Keys that MinIO accepts only with their session token."""
        form, kind = b"Action=AssumeRole&Version=2011-06-15", "application/x-www-form-urlencoded"
        reply = self.call("POST", "/", form, "sts", content_type=kind).decode()
        return dict(re.findall(r"<(AccessKeyId|SecretAccessKey|SessionToken)>([^<]*)", reply))

    def put(self, key: str, body: bytes) -> None:
        self.call("PUT", quote(f"/box/{key}"), body)

    def put_many(self, objects: dict[str, bytes]) -> None:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for key, body in objects.items():
                member = tarfile.TarInfo(key)
                member.size, member.mtime = len(body), int(time.time())
                archive.addfile(member, io.BytesIO(body))
        self.call("PUT", "/box/all.tar", packed.getvalue(), x_amz_meta_snowball_auto_extract="true")

    def get(self, key: str) -> bytes:
        return self.call("GET", quote(f"/box/{key}"))


class Azurite:
    scheme, key = "az", base64.b64encode(SECRET.encode()).decode()

    def __init__(self) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        grant = f"{USER}\nrwlc\nb\nsco\n\n2099-01-01\n\n\n2021-12-02\n\n"
        signature = base64.b64encode(hmac.digest(SECRET.encode(), grant.encode(), "sha256"))
        self.sas = f"sv=2021-12-02&ss=b&srt=sco&sp=rwlc&se=2099-01-01&sig={quote(signature, '')}"

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator["Azurite"]:
        host, port = self.address.split(":")
        command = [str(AZURITE), "--blobHost", host, "--blobPort", port, "--silent"]
        command += ["--inMemoryPersistence", "--disableTelemetry"]
        env = {"AZURITE_ACCOUNTS": f"{USER}:{self.key}", "HOME": str(folder)}
        container = f"/{USER}/box?restype=container&{self.sas}"
        with running(command, env, lambda: call(self.address, "PUT", container)):
            yield self

    def env(self, url: str) -> dict[str, str]:
        connection = f"AccountName={USER};AccountKey={self.key};BlobEndpoint={url}/{USER};"
        return {"AZURE_STORAGE_CONNECTION_STRING": connection}

    def put(self, key: str, body: bytes) -> None:
        target = f"/{USER}/box/{quote(key)}?{self.sas}"
        call(self.address, "PUT", target, body, {"x-ms-blob-type": "BlockBlob"})

    def get(self, key: str) -> bytes:
        return call(self.address, "GET", f"/{USER}/box/{quote(key)}?{self.sas}")
