"""The credentials that companies enforce, and metadata servers that are slow to start.

The mocks are on loopback. They insist on the requests that google-auth, botocore and azure-identity
make."""

import base64
import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
from gcs_mock import ACCOUNT, Gcs
from lake import Delta
from store_fixtures import Folder
from stores import SECRET, USER, Azurite, Minio
from tables import Refused, read
from test_store_credentials import ROW, TABLE, expiring_keys, read_gcs, read_s3
from web import Proxy, Reply, Request, Server, json_reply, refusal

AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q"
OAUTH = "urn:ietf:params:oauth"
PLATFORM = "https://www.googleapis.com/auth/cloud-platform"


def stamp(seconds_from_now: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds_from_now))


def read_through_metadata(gcs: Gcs, answer, **env: str) -> dict:
    with Server(answer) as server:
        return read_gcs(gcs, GCE_METADATA_HOST=server.address, NO_GCE_CHECK="", **env)


@pytest.mark.parametrize("trouble", ["slow", "first", "second", "many"])
def test_a_metadata_server_that_misses_a_request_is_asked_again(gcs: Gcs, trouble: str) -> None:
    asks = []

    def answer(request: Request) -> Reply:
        asks.append(request)
        time.sleep(1.3 if trouble == "slow" else 0)
        missed = {"first": [1], "second": [2], "many": range(6)}.get(trouble, [])
        return Reply(503) if len(asks) in missed else gcs.grant(request)

    for _ in range(2 if trouble == "second" else 1):
        assert read_through_metadata(gcs, answer) == TABLE


def test_a_metadata_servers_refusal_is_shown_and_its_absence_ends(gcs: Gcs) -> None:
    reason = b"Unable to generate access token; IAM returned 403 Forbidden\nSee the guide."
    with pytest.raises(Refused, match="metadata server.*status 403: Unable to generate access"):
        read_through_metadata(gcs, lambda _: Reply(403, reason))
    with pytest.raises(Refused, match="none from Google's metadata server.*attempts"):
        read_gcs(gcs, NO_GCE_CHECK="", COPSE_STORE_TIMEOUT="500ms")


def is_signed_by_aws(token: str) -> bool:
    asked = json.loads(unquote(token))
    headers = {each["key"].lower(): each["value"] for each in asked["headers"]}
    authorization = headers["authorization"]
    names = authorization.split("SignedHeaders=")[1].split(",")[0]
    lines = "".join(f"{name}:{headers[name]}\n" for name in sorted(names.split(";")))
    host, _, query = asked["url"].removeprefix("https://").partition("?")
    canonical = (asked["method"], "/", query, lines, names, hashlib.sha256(b"").hexdigest())
    return (
        (host, headers["x-goog-cloud-target-resource"]) == (headers["host"], AUDIENCE)
        and query == "Action=GetCallerIdentity&Version=2011-06-15"
        and authorization.endswith(Minio().signature(headers["x-amz-date"], "sts", *canonical))
    )


def google_services(gcs: Gcs, request: Request) -> Reply:
    """The security token service, impersonation, and another provider."""
    if request.path == "/provider":
        return json_reply({"jwt": "outside"}) if request.headers["X-Pod"] == "1" else Reply(403)
    if request.path.endswith(f"/{ACCOUNT}:generateAccessToken"):
        body, bearer = json.loads(request.body), request.headers["Authorization"]
        if bearer != "Bearer for-impersonation" and bearer not in gcs.tokens:
            return json_reply({"error": {"message": "Permission getAccessToken denied"}}, 403)
        assert "devstorage" in body["scope"][0] and body["lifetime"].endswith("s")
        return json_reply({"accessToken": gcs.new_token(), "expireTime": stamp(3600)})
    form = request.form
    if form["grant_type"] == "refresh_token":
        basic = f"Basic {base64.b64encode(b'id:secret').decode()}"
        assert (form["refresh_token"], request.headers["Authorization"]) == ("again", basic)
        return json_reply({"access_token": gcs.new_token(), "expires_in": 3600})
    assert form["grant_type"] == f"{OAUTH}:grant-type:token-exchange"
    assert form["requested_token_type"] == f"{OAUTH}:token-type:access_token"
    token, is_aws = form["subject_token"], "aws4_request" in form["subject_token_type"]
    if form["audience"] != AUDIENCE or not (
        is_signed_by_aws(token) if is_aws else token == "outside"
    ):
        return json_reply({"error": "invalid_grant", "error_description": "Wrong audience"}, 400)
    token = "for-impersonation" if form["scope"] == PLATFORM else gcs.new_token()
    return json_reply({"access_token": token, "expires_in": 3600})


GOOGLE_ENV = {
    "GOOGLE_APPLICATION_CREDENTIALS": "{folder}/file.json",
    "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES": "1",
    "AWS_ACCESS_KEY_ID": USER,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_SESSION_TOKEN": "session",
    "AWS_REGION": Minio.region,
}


def google_files(url: str, folder: Path, key: dict) -> dict[str, dict]:
    (folder / "token").write_text("outside")
    answer = {"version": 1, "success": True, "token_type": f"{OAUTH}:token-type:jwt"}
    (folder / "program").write_text(
        f'#!/bin/sh\n[ "$GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE" = {AUDIENCE} ] && '
        f"echo '{json.dumps(answer | {'id_token': 'outside'})}'\n"
    )
    (folder / "program").chmod(0o755)
    federation = {"type": "external_account", "audience": AUDIENCE, "token_url": f"{url}/v1/token"}
    federation["subject_token_type"] = f"{OAUTH}:token-type:jwt"
    by_file = federation | {"credential_source": {"file": f"{folder}/token"}}
    account = f"{url}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken"
    as_account = {"service_account_impersonation_url": account}
    in_json = {"type": "json", "subject_token_field_name": "jwt"}
    provider = {"url": f"{url}/provider", "headers": {"X-Pod": "1"}, "format": in_json}
    sts = "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"
    aws = {"environment_id": "aws1", "regional_cred_verification_url": sts}
    login = {"client_id": "id", "client_secret": "secret", "refresh_token": "again"}
    return {
        "file": by_file,
        "file, as an account": by_file | as_account,
        "url": federation | {"credential_source": provider},
        "program": federation
        | {"credential_source": {"executable": {"command": f"{folder}/program"}}},
        "aws": federation
        | {
            "credential_source": aws,
            "subject_token_type": "urn:ietf:params:aws:token-type:aws4_request",
        },
        "workforce": federation | login | {"type": "external_account_authorized_user"},
        "impersonation": as_account
        | {"type": "impersonated_service_account", "source_credentials": key},
    }


def test_google_federation_and_impersonation(gcs: Gcs, tmp_path: Path) -> None:
    env = {name: value.format(folder=tmp_path) for name, value in GOOGLE_ENV.items()}

    def read_with(file: dict, **more: str) -> dict:
        (tmp_path / "file.json").write_text(json.dumps(file))
        return read_gcs(gcs, **env | more)

    with Server(lambda request: google_services(gcs, request)) as server:
        files = google_files(server.url, tmp_path, json.loads(gcs.key_file.read_text()))
        for name, file in files.items():
            assert read_with(file) == TABLE, name
        with pytest.raises(Refused, match="file.json.*400 invalid_grant: Wrong audience") as no:
            read_with(files["file"] | {"audience": "other"})
        assert "outside" not in str(no.value)
        with pytest.raises(Refused, match="400 invalid_grant"):
            read_with(files["aws"], AWS_SECRET_ACCESS_KEY="wrong")
        with pytest.raises(Refused, match="set GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1"):
            read_with(files["program"], GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES="")


SSO_CONFIG = """
[profile work]
sso_session = firm
sso_account_id = 111
sso_role_name = Train
[sso-session firm]
sso_start_url = https://firm.example/start
sso_region = eu-north-1
[profile older]
sso_start_url = https://firm.example/start
sso_region = eu-north-1
sso_account_id = 111
sso_role_name = Train
"""


def aws_portal(keys: dict[str, str], request: Request) -> Reply:
    if request.path == "/token":
        wanted = {"clientId": "id", "clientSecret": "secret", "refreshToken": "again"}
        assert json.loads(request.body) == wanted | {"grantType": "refresh_token"}
        return json_reply({"accessToken": "good", "expiresIn": 3600, "refreshToken": "next"})
    assert request.path == "/federation/credentials"
    assert request.query == {"account_id": "111", "role_name": "Train"}
    if request.headers["x-amz-sso_bearer_token"] != "good":
        return json_reply({"message": "Session token not found or invalid"}, 401)
    role = {name[0].lower() + name[1:]: value for name, value in keys.items()}
    return json_reply({"roleCredentials": role | {"expiration": int(time.time() + 3600) * 1000}})


def log_in(name: str, **login: str) -> Path:
    path = Path.home() / f".aws/sso/cache/{hashlib.sha1(name.encode()).hexdigest()}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    (Path.home() / ".aws/config").write_text(SSO_CONFIG)
    path.touch(0o600)
    path.write_text(json.dumps(login))
    return path


def test_aws_sso(s3: Folder, minio: Minio) -> None:
    with Server(lambda request: aws_portal(minio.temporary_keys(), request)) as server:
        env = {"AWS_ENDPOINT_URL_SSO": server.url, "AWS_ENDPOINT_URL_SSO_OIDC": server.url}
        log_in("https://firm.example/start", accessToken="good", expiresAt=stamp(3600))
        assert read_s3(s3, **env, AWS_PROFILE="older") == TABLE
        client = {"clientId": "id", "clientSecret": "secret", "refreshToken": "again"}
        file = log_in("firm", accessToken="stale", expiresAt=stamp(-5), **client)
        assert read_s3(s3, **env, AWS_PROFILE="work") == TABLE
        assert json.loads(file.read_text())["refreshToken"] == "next"
        assert file.stat().st_mode & 0o777 == 0o600
        for expiry, message in [(-5, "expired; run `aws sso login`"), (3600, "401: Session token")]:
            log_in("firm", accessToken="stale", expiresAt=stamp(expiry))
            with pytest.raises(Refused, match=f'profile "work": SSO.*{message}'):
                read_s3(s3, **env, AWS_PROFILE="work")


def test_aws_credential_process(s3: Folder, minio: Minio, tmp_path: Path) -> None:
    keys = {name: value for name, value in expiring_keys(minio).items() if name != "Token"}
    (tmp_path / "my keys").write_text(json.dumps(keys | {"Version": 1}))

    def read_with(command: str) -> dict:
        (tmp_path / "config").write_text(f"[default]\ncredential_process = {command}\n")
        return read_s3(s3, AWS_CONFIG_FILE=f"{tmp_path}/config", COPSE_STORE_TIMEOUT="1s")

    assert read_with(f'cat "{tmp_path}/my keys"') == TABLE
    for command, message in [
        ("sh -c 'echo hush >&2; exit 3'", "failed with status 3"),
        ("echo hush", "not JSON"),
        ("sleep 60", "has not ended after 2"),
    ]:
        with pytest.raises(Refused, match=f"credential_process.*{message}") as no:
            read_with(command)
        assert "hush" not in str(no.value)


def entra(request: Request) -> Reply:
    """Entra ID, and the two sorts of endpoint for managed identities."""
    if request.method == "POST":
        form = request.form
        assert request.path == "/tenant/oauth2/v2.0/token"
        assert (form["grant_type"], form["client_id"]) == ("client_credentials", "app")
        assert "https://storage.azure.com/.default" in form["scope"]
        is_federated = (
            form.get("client_assertion_type") == f"{OAUTH}:client-assertion-type:jwt-bearer"
        )
        if form["client_assertion" if is_federated else "client_secret"] != "proof":
            return json_reply({"error": "invalid_client", "error_description": "AADSTS700213"}, 401)
        return json_reply({"access_token": "entra", "expires_in": 3599, "token_type": "Bearer"})
    if "Metadata" not in request.headers and request.path != "/hosted":
        return json_reply({"error": "invalid_request"}, 400)
    assert request.query["resource"].rstrip("/") == "https://storage.azure.com"
    if request.path == "/hosted":
        assert (request.query["api-version"], request.headers["X-IDENTITY-HEADER"]) == (
            "2019-08-01",
            "h",
        )
    else:
        assert request.path == "/metadata/identity/oauth2/token"
        assert (request.query["api-version"], request.headers["Metadata"]) == ("2018-02-01", "true")
    if request.query.get("client_id", "app") != "app":
        return json_reply(
            {"error": "invalid_request", "error_description": "Identity not found"}, 400
        )
    return json_reply({"access_token": "entra", "expires_on": str(int(time.time()) + 3600)})


@pytest.fixture
def keyless(azurite: Azurite) -> Iterator[Proxy]:
    """Azurite as an account that takes only that token."""

    def answer(request: Request) -> Reply:
        if request.headers["Authorization"] != "Bearer entra":
            return refusal(401, "NoAuthenticationInformation")
        del request.headers["Authorization"]
        request.target += f"{'&' if '?' in request.target else '?'}{azurite.sas}"
        return proxy.forward(request)

    azurite.put("entra/a", ROW)
    with Proxy(azurite.address) as proxy:
        proxy.answer = answer
        yield proxy


def azure_identities(url: str, folder: Path) -> dict[str, dict[str, str]]:
    (folder / "token").write_text("proof")
    app = {"AZURE_AUTHORITY_HOST": url, "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "app"}
    return {
        "workload": app | {"AZURE_FEDERATED_TOKEN_FILE": f"{folder}/token"},
        "secret": app | {"AZURE_CLIENT_SECRET": "proof"},
        "machine": {"AZURE_POD_IDENTITY_AUTHORITY_HOST": url},
        "hosted": {"IDENTITY_ENDPOINT": f"{url}/hosted", "IDENTITY_HEADER": "h"},
    }


def test_azure_identities(keyless: Proxy, tmp_path: Path) -> None:
    url = f"abfss://box@{USER}.dfs.core.windows.net/entra"
    endpoint = {"AZURE_STORAGE_SERVICE_ENDPOINT": f"{keyless.url}/{USER}"}
    updates = iter([410, 404])

    def answer(request: Request) -> Reply:
        status = next(updates, 0) if request.path.startswith("/metadata") else 0
        return Reply(status) if status else entra(request)

    with Server(answer) as server:
        identities = azure_identities(server.url, tmp_path)
        for name, env in identities.items():
            assert read(url, env=endpoint | env) == TABLE, name
        with pytest.raises(Refused, match=f"{url}.*managed identity.*Identity not found"):
            read(url, env=endpoint | identities["machine"] | {"AZURE_CLIENT_ID": "other"})
        with pytest.raises(Refused, match="AZURE_CLIENT_SECRET.*invalid_client: AADSTS700213"):
            read(url, env=endpoint | identities["secret"] | {"AZURE_CLIENT_SECRET": "wrong"})


def test_abfss_names_a_blob_of_one_account(azurite: Azurite) -> None:
    azurite.put("hadoop/day=1/a", ROW)
    env = azurite.env(f"http://{azurite.address}")
    url = f"abfss://box@{USER}.dfs.core.windows.net/hadoop"
    assert read(url, env=env) == read(f"{url}/*/a?{azurite.sas}", env=env) | {"day": [1]}
    with pytest.raises(Refused, match=f"account other, but AZURE_STORAGE_CONN.* is for {USER}"):
        read(url.replace(USER, "other"), env=env)
    with pytest.raises(Refused, match="write CONTAINER@ACCOUNT"):
        read(url.replace(".net", ".net.example"), env=env)


@pytest.mark.parametrize("place", ["here", "in the account, with a signature"])
def test_a_tables_files_are_read_from_the_account_that_it_names(
    azurite: Azurite, place: str
) -> None:
    env, frame = azurite.env(f"http://{azurite.address}"), pd.DataFrame({"a": [1, 2]})
    table = Delta("table", frame)
    added = table.add("rows", frame)["add"]
    azurite.put("clone/rows", (table.folder / "rows").read_bytes())
    table.commit()

    def read_from(account: str) -> dict:
        path = f"abfss://box@{account}.dfs.core.windows.net/clone/rows"
        table.log(1).write_text(json.dumps({"add": added | {"path": path}}))
        if place == "here":
            return read(table.folder, env=env)
        for version in (0, 1):
            azurite.put(
                f"clone/_delta_log/{table.log(version).name}", table.log(version).read_bytes()
            )
        return read(f"abfss://box@{USER}.dfs.core.windows.net/clone?{azurite.sas}", env=env)

    assert read_from(USER) == {"a": [1, 2]}
    with pytest.raises(Refused, match="account other, but"):
        read_from("other")


def test_requester_pays(s3: Folder, minio: Minio, gcs: Gcs) -> None:
    def s3_answer(request: Request) -> Reply:
        pays = request.headers["x-amz-request-payer"] == "requester"
        return s3.proxy.forward(request) if pays else refusal(403, "AccessDenied")

    def gcs_answer(request: Request) -> Reply:
        project = request.headers["x-goog-user-project"] or request.query.get("userProject")
        is_paid = project == "mine" or request.path == "/token"
        return gcs.route(request) if is_paid else refusal(400, "UserProjectMissing")

    s3.proxy.answer, gcs.answer = s3_answer, gcs_answer
    assert read_s3(s3, **minio.env(s3.proxy.url), AWS_REQUEST_PAYER="requester") == TABLE
    for keys in [gcs.env(gcs.url), {"GS_ACCESS_KEY_ID": USER, "GS_SECRET_ACCESS_KEY": SECRET}]:
        assert read_gcs(gcs, **keys, GOOGLE_CLOUD_QUOTA_PROJECT="mine") == TABLE
        with pytest.raises(Refused, match="UserProjectMissing"):
            read_gcs(gcs, **keys)
