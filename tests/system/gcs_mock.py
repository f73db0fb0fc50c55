"""A strict model of Google Cloud Storage's XML API and of its token services.

It refuses a request without a live token, a read that is not pinned to the object's generation
once the object has been listed, and parts that Google would refuse.
"""

import base64
import gzip
import hashlib
import itertools
import json
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from web import Reply, Request, Server, json_reply, ranged, refusal

ACCOUNT = "trainer@example.iam.gserviceaccount.com"
LOGIN = {"client_id": "id", "client_secret": "s&cret", "refresh_token": "1//refresh"}
PART_BYTES_MIN = 5 << 20


@dataclass
class Stored:
    body: bytes
    generation: int
    gzip_encoded: bool = False
    listed: bool = False


def etag(body: bytes) -> str:
    return f'"{hashlib.md5(body).hexdigest()}"'


def is_hmac(request: Request) -> bool:
    return request.headers["Authorization"].startswith("AWS4-HMAC-SHA256 ")


def unpadded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


class Gcs(Server):
    scheme = "gs"

    def __init__(self, folder: Path):
        super().__init__(self.route)
        self.objects: dict[str, Stored] = {}
        self.uploads: dict[str, dict[int, bytes]] = {}
        self.generations = itertools.count(1_700_000_000_000_000)
        self.tokens: dict[str, float] = {}
        self.token_life_s = 3600
        self.key = rsa.generate_private_key(65537, 2048)
        pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {"type": "service_account", "client_email": ACCOUNT, "private_key": pem.decode()}
        self.key_file = folder / "key.json"
        self.key_file.write_text(json.dumps(account | {"token_uri": f"{self.url}/token"}))

    def env(self, url: str) -> dict[str, str]:
        return {"COPSE_GCS_ENDPOINT": url, "GOOGLE_APPLICATION_CREDENTIALS": str(self.key_file)}

    def put(self, key: str, body: bytes, gzip_encoded: bool = False) -> None:
        self.objects[key] = Stored(body, next(self.generations), gzip_encoded)

    def get(self, key: str) -> bytes:
        return self.objects[key].body

    def is_good_assertion(self, jwt: str) -> bool:
        signed, _, signature = jwt.rpartition(".")
        try:
            public = self.key.public_key()
            public.verify(unpadded(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        header, claims = (json.loads(unpadded(part)) for part in signed.split("."))
        return (
            re.fullmatch(r"[\w.-]+", jwt) is not None
            and (header["alg"], claims["iss"]) == ("RS256", ACCOUNT)
            and claims["aud"] in (f"{self.url}/token", "https://oauth2.googleapis.com/token")
            and re.search("devstorage|cloud-platform|auth/iam", claims["scope"]) is not None
            and claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        )

    def grant(self, request: Request) -> Reply:
        if request.path.startswith("/computeMetadata/"):
            good = request.headers["Metadata-Flavor"] == "Google"
        elif request.form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            good = self.is_good_assertion(request.form["assertion"])
        else:
            good = request.form == LOGIN | {"grant_type": "refresh_token"}
        if not good:
            return Reply(400, b'{"error": "invalid_grant"}')
        return json_reply({"access_token": self.new_token(), "expires_in": self.token_life_s})

    def new_token(self) -> str:
        token = f"ya29.{secrets.token_hex(16)}"
        self.tokens[f"Bearer {token}"] = time.time() + self.token_life_s
        return token

    def route_as_creator(self, request: Request) -> Reply:
        """For the roles objectViewer and objectCreator. Replacing takes leave to delete."""
        is_replacing = request.method in ("PUT", "DELETE") and "uploadId" not in request.query
        if not is_replacing or request.path.removeprefix("/box/") not in self.objects:
            return self.route(request)
        details = f"{ACCOUNT} does not have storage.objects.delete access to the object."
        reason = f"<Message>Access denied.</Message><Details>{details}</Details>"
        return Reply(403, f"<Error><Code>AccessDenied</Code>{reason}</Error>".encode())

    def route(self, request: Request) -> Reply:
        if request.path.endswith("/token"):
            return self.grant(request)
        if "Authorization" not in request.headers:
            return refusal(403, "AccessDenied")
        # Google's front end rewrites Accept-Encoding, so a signature cannot cover it.
        if "accept-encoding" in request.headers["Authorization"]:
            return refusal(403, "SignatureDoesNotMatch")
        if (
            not is_hmac(request)
            and self.tokens.get(request.headers["Authorization"], 0) < time.time()
        ):
            return refusal(401, "AuthenticationRequired")
        bucket, _, key = request.path[1:].partition("/")
        if bucket != "box":
            return refusal(404, "NoSuchBucket")
        if request.method != "GET":
            return self.write(request, key)
        return self.read(request, key) if key else self.list_page(request.query)

    def list_page(self, query: dict[str, str]) -> Reply:
        after = base64.b64decode(query.get("continuation-token", "")).decode()
        keys = sorted(
            k for k in self.objects if k.startswith(query.get("prefix", "")) and k > after
        )
        page = f"<IsTruncated>{str(len(keys) > 1000).lower()}</IsTruncated>"
        if len(keys) > 1000:
            token = base64.b64encode(keys[999].encode()).decode()
            page += f"<NextContinuationToken>{token}</NextContinuationToken>"
        # A table's data files never change, and are read as its log names them.
        shows_table = any("/_delta_log/" in key for key in keys[:1000])
        for key in keys[:1000]:
            stored = self.objects[key]
            stored.listed |= not shows_table or "/_delta_log/" in key
            page += (
                f"<Contents><Key>{escape(key)}</Key><Generation>{stored.generation}</Generation>"
                f"<ETag>{etag(stored.body)}</ETag><Size>{len(stored.body)}</Size></Contents>"
            )
        return Reply(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())

    def read(self, request: Request, key: str) -> Reply:
        if key not in self.objects:
            return refusal(404, "NoSuchKey")
        stored, pin = self.objects[key], request.headers["x-goog-if-generation-match"]
        if is_hmac(request) and request.headers["If-Match"] == etag(stored.body):
            pin = str(stored.generation)
        # A checkpoint is read whole with one request, and its newest version is wanted.
        if pin is None and stored.listed and not key.endswith("checkpoint.ubj"):
            return refusal(400, "ReadIsNotPinned")
        if pin not in (None, str(stored.generation)):
            return refusal(412, "PreconditionFailed")
        headers = {"ETag": etag(stored.body), "x-goog-generation": str(stored.generation)}
        if stored.gzip_encoded and request.headers["Accept-Encoding"] != "gzip":
            return Reply(200, gzip.decompress(stored.body), headers, framing="chunks")
        encoding = {"Content-Encoding": "gzip"} if stored.gzip_encoded else {}
        return ranged(request, stored.body, headers | encoding)

    def write(self, request: Request, key: str) -> Reply:
        upload = request.query.get("uploadId")
        if "uploads" in request.query:
            self.uploads[upload := secrets.token_urlsafe() + "=="] = {}
            root = "InitiateMultipartUploadResult"
            return Reply(200, f"<{root}><UploadId>{upload}</UploadId></{root}>".encode())
        if upload is None and request.method == "DELETE":
            self.objects.pop(key, None)
        elif upload is None:
            self.put(key, request.body)
        elif upload not in self.uploads:
            return refusal(404, "NoSuchUpload")
        elif request.method == "PUT":
            self.uploads[upload][int(request.query["partNumber"])] = request.body
        elif request.method == "DELETE":
            del self.uploads[upload]
        else:
            return self.complete(request, key, upload)
        return Reply(200, headers={"ETag": etag(request.body)})

    def complete(self, request: Request, key: str, upload: str) -> Reply:
        named = re.findall(r"<PartNumber>(\d+)</PartNumber><ETag>([^<]*)", request.body.decode())
        parts = [self.uploads[upload][int(number)] for number, _ in named]
        if [etag(part) for part in parts] != [tag for _, tag in named]:
            return refusal(400, "InvalidPart")
        if any(len(part) < PART_BYTES_MIN for part in parts[:-1]):
            return refusal(400, "EntityTooSmall")
        del self.uploads[upload]
        self.put(key, b"".join(parts))
        return Reply(200, b"  \n<?xml version='1.0'?><CompleteMultipartUploadResult/>")
