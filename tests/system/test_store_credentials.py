"""Each source of credentials, against a server that checks them. All services are on loopback."""

import json
import time
from pathlib import Path

import pytest
from gcs_mock import LOGIN, Gcs
from store_fixtures import Folder
from stores import SECRET, USER, Azurite, Minio
from tables import Refused, read
from web import Reply, Request, Server

ROW, TABLE = b"n\n1\n", {"n": [1]}


def read_s3(s3: Folder, **env: str) -> dict:
    s3.put("a", ROW)
    return read(s3.url, env={"AWS_ENDPOINT_URL_S3": s3.proxy.url} | env)


def expiring_keys(minio: Minio, seconds: int = 3600) -> dict[str, str]:
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
    keys = minio.temporary_keys()
    return keys | {"Token": keys["SessionToken"], "Expiration": expiry}


def test_aws_session_from_the_environment(s3: Folder, minio: Minio) -> None:
    keys = minio.temporary_keys()
    env = {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
    }
    assert read_s3(s3, **env, AWS_SESSION_TOKEN=keys["SessionToken"]) == TABLE
    with pytest.raises(
        Refused, match=f"{s3.url}: status 403.*credentials: AWS_ACCESS_KEY_ID"
    ) as no:
        read_s3(s3, **env, AWS_SESSION_TOKEN="wrong-token")
    assert keys["SecretAccessKey"] not in str(no.value) and "wrong-token" not in str(no.value)
    with pytest.raises(Refused, match="status 403.*credentials: none"):
        read_s3(s3)


def test_aws_profiles(s3: Folder, minio: Minio, tmp_path: Path) -> None:
    (tmp_path / "config").write_text(
        f"[profile work]\nregion = {minio.region}\ns3 =\n  region = nested\n"
        f"[profile role]\nrole_arn = arn:minio:iam:::role/x\nsource_profile = work\n"
        f"region = {minio.region}\n[profile new]\nlogin_session = mine\n"
    )
    (tmp_path / "keys").write_text(
        f"[default]\naws_access_key_id=no\naws_secret_access_key=no\n\n# mine\r\n"
        f"[work]\r\nAWS_ACCESS_KEY_ID = {USER}\r\naws_secret_access_key = {SECRET}\r\n"
    )
    env = {
        "AWS_CONFIG_FILE": f"{tmp_path}/config",
        "AWS_SHARED_CREDENTIALS_FILE": f"{tmp_path}/keys",
    }
    env["AWS_ENDPOINT_URL_STS"] = f"http://{minio.address}"
    assert read_s3(s3, **env, AWS_PROFILE="work") == TABLE
    assert s3.proxy.counts() == {"LIST": 1, "GET": 1}
    assert read_s3(s3, **env, AWS_PROFILE="role") == TABLE
    assert "x-amz-security-token" in s3.proxy.requests[-1].headers
    for profile, message in (
        ("", '403.*profile "default"'),
        ("new", "login_session.*export-credentials"),
        ("x", "no profile"),
    ):
        with pytest.raises(Refused, match=message):
            read_s3(s3, **env, AWS_PROFILE=profile)


def test_aws_web_identity(s3: Folder, minio: Minio, tmp_path: Path) -> None:
    (tmp_path / "token").write_text("a.b+c\n")

    def sts(request: Request) -> Reply:
        form, root = request.form, "AssumeRoleWithWebIdentityResponse"
        if (form["WebIdentityToken"], form["RoleArn"]) != ("a.b+c", "arn:aws:iam::1:role/r"):
            return Reply(403, b"<ErrorResponse><Error><Code>Denied</Code></Error></ErrorResponse>")
        keys = "".join(f"<{name}>{text}</{name}>" for name, text in expiring_keys(minio).items())
        return Reply(200, f"<{root}><Credentials>{keys}</Credentials></{root}>".encode())

    with Server(sts) as server:
        env = {
            "AWS_WEB_IDENTITY_TOKEN_FILE": f"{tmp_path}/token",
            "AWS_ENDPOINT_URL_STS": server.url,
        }
        assert read_s3(s3, **env, AWS_ROLE_ARN="arn:aws:iam::1:role/r") == TABLE
        with pytest.raises(Refused, match="web identity.*status 403 Denied"):
            read_s3(s3, **env, AWS_ROLE_ARN="other")


@pytest.mark.parametrize(("life_s", "fetches"), [(3600, 1), (1, 2)])
def test_aws_container_keys_are_renewed_when_near_expiry(
    s3: Folder, minio: Minio, tmp_path: Path, life_s: int, fetches: int
) -> None:
    def endpoint(request: Request) -> Reply:
        good = request.headers["Authorization"] == "pod-token"
        return Reply(200, json.dumps(expiring_keys(minio, life_s)).encode()) if good else Reply(401)

    (tmp_path / "token").write_text("pod-token\n")
    s3.proxy.delay_s = 1.1 if life_s == 1 else 0
    with Server(endpoint) as server:
        env = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": server.url, "AWS_REGION": minio.region}
        assert (
            read_s3(s3, **env, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=f"{tmp_path}/token") == TABLE
        )
        assert len(server.requests) == fetches


@pytest.mark.parametrize("misses", [0, 4])
def test_aws_instance_role(s3: Folder, minio: Minio, misses: int) -> None:
    def metadata(request: Request) -> Reply:
        if len(server.requests) <= misses:
            return Reply(503)
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return Reply(
                200 if "x-aws-ec2-metadata-token-ttl-seconds" in request.headers else 400, b"T"
            )
        if request.headers["x-aws-ec2-metadata-token"] != "T":
            return Reply(401)
        roles = "/latest/meta-data/iam/security-credentials/"
        bodies = {roles: "trainer", f"{roles}trainer": json.dumps(expiring_keys(minio))}
        return Reply(200, bodies[request.path].encode())

    with Server(metadata) as server:
        with pytest.raises(Refused, match="credentials: none"):
            read_s3(s3, AWS_EC2_METADATA_SERVICE_ENDPOINT=server.url)
        assert not server.requests
        env = {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url,
            "AWS_EC2_METADATA_DISABLED": "false",
        }
        assert read_s3(s3, **env) == TABLE


def read_gcs(gcs: Gcs, **env: str) -> dict:
    gcs.put("a", ROW)
    return read("gs://box/a", env={"COPSE_GCS_ENDPOINT": gcs.url} | env)


def test_google_login_and_metadata_server(gcs: Gcs, tmp_path: Path) -> None:
    login = LOGIN | {
        "type": "authorized_user",
        "quota_project_id": "p",
        "token_uri": f"{gcs.url}/token",
    }
    (tmp_path / "application_default_credentials.json").write_text(json.dumps(login))
    assert read_gcs(gcs, CLOUDSDK_CONFIG=str(tmp_path)) == TABLE
    assert gcs.requests[-1].headers["x-goog-user-project"] == "p"
    assert read_gcs(gcs, GCE_METADATA_HOST=gcs.address, NO_GCE_CHECK="") == TABLE
    with pytest.raises(Refused, match="gs://box/a: status 403.*credentials: none"):
        read_gcs(gcs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"client_email": "other@example.com"}, "status 400 invalid_grant"),
        ({"private_key": "none"}, "private_key"),
        ({"type": "gdch_service_account"}, "gdch_service_account"),
    ],
)
def test_a_wrong_google_key_file_is_named(gcs: Gcs, change: dict[str, str], message: str) -> None:
    gcs.key_file.write_text(json.dumps(json.loads(gcs.key_file.read_text()) | change))
    with pytest.raises(Refused, match=f"gs://box/a: credentials from {gcs.key_file}.*{message}"):
        read_gcs(gcs, **gcs.env(gcs.url))


def test_a_revoked_google_token_is_replaced(gcs: Gcs) -> None:
    def revoking(request: Request) -> Reply:
        reply = gcs.route(request)
        if request.is_listing:
            gcs.tokens.clear()
        return reply

    gcs.answer = revoking
    assert read_gcs(gcs, **gcs.env(gcs.url)) == TABLE
    assert gcs.counts()["POST"] == 2


def test_google_hmac_keys_sign_as_for_s3(s3: Folder) -> None:
    s3.put("a", ROW)
    env = {
        "COPSE_GCS_ENDPOINT": s3.proxy.url,
        "GS_ACCESS_KEY_ID": USER,
        "GS_SECRET_ACCESS_KEY": SECRET,
    }
    assert read(s3.url.replace("s3:", "gs:"), env=env) == TABLE


def test_azure_keys_and_signatures(azurite: Azurite) -> None:
    azurite.put("keys/a", ROW)
    url, endpoint = "az://box/keys", f"http://{azurite.address}/{USER}"
    account = {"AZURE_STORAGE_ACCOUNT": USER, "AZURE_STORAGE_SERVICE_ENDPOINT": endpoint}
    connection = f"BlobEndpoint={endpoint}/;SharedAccessSignature={azurite.sas}"
    assert read(url, env=account | {"AZURE_STORAGE_KEY": azurite.key}) == TABLE
    assert read(url, env=account | {"AZURE_STORAGE_SAS_TOKEN": f"?{azurite.sas}"}) == TABLE
    assert read(url, env={"AZURE_STORAGE_CONNECTION_STRING": connection}) == TABLE
    assert read(f"{url}/?*?{azurite.sas}", env=account) == TABLE
    with pytest.raises(Refused, match=f"{url}: status 403.*credentials: AZURE_STORAGE_KEY"):
        read(url, env=account | {"AZURE_STORAGE_KEY": "d3Jvbmc="})
    with pytest.raises(Refused, match=rf"{url}\?\*\*\*: status 403.*the URL's signature") as no:
        read(f"{url}?{azurite.sas.replace('2099', '2098')}", env=account)
    assert "sig=" not in str(no.value)
    with pytest.raises(Refused, match="set AZURE_STORAGE_ACCOUNT"):
        read(url, env={"AZURE_STORAGE_SERVICE_ENDPOINT": ""})
