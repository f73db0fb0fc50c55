"""Object stores for tests, and an environment from which no test can reach a real cloud."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from gcs_mock import Gcs
from stores import AZURITE, Azurite, Minio
from web import Proxy

NOWHERE = "http://127.0.0.1:1"
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": NOWHERE,
    "AWS_ENDPOINT_URL": NOWHERE,
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": NOWHERE.removeprefix("http://"),
    "COPSE_GCS_ENDPOINT": NOWHERE,
    "AZURE_STORAGE_SERVICE_ENDPOINT": NOWHERE,
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": NOWHERE,
    "AZURE_AUTHORITY_HOST": NOWHERE,
    "no_proxy": "*",
}


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    with Minio().running(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def azurite(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Azurite]:
    if not AZURITE.exists():
        pytest.skip("Azurite is not installed; run scripts/install-azurite")
    with Azurite().running(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@pytest.fixture
def gcs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gcs]:
    with Gcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@dataclass
class Folder:
    """A new folder in a bucket, which Copse reaches through a proxy."""

    store: Minio | Azurite | Gcs
    proxy: Proxy
    prefix: str

    @property
    def url(self) -> str:
        return f"{self.store.scheme}://box/{self.prefix}"

    @property
    def env(self) -> dict[str, str]:
        return self.store.env(self.proxy.url)

    def put(self, name: str, body: bytes) -> None:
        self.store.put(f"{self.prefix}/{name}", body)

    def get(self, name: str) -> bytes:
        return self.store.get(f"{self.prefix}/{name}")


@pytest.fixture(params=["minio", "azurite", "gcs"])
def bucket(request: pytest.FixtureRequest) -> Iterator[Folder]:
    store = request.getfixturevalue(request.param)
    with Proxy(store.address) as proxy:
        yield Folder(store, proxy, secrets.token_hex(4))


@pytest.fixture
def s3(minio: Minio) -> Iterator[Folder]:
    with Proxy(minio.address) as proxy:
        yield Folder(minio, proxy, secrets.token_hex(4))
