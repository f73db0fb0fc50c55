"""A real API server accepts the manifests, and their own commands train."""

import contextlib
import gzip
import json
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest
from cluster import ROOT, copse, eventually
from deployment import TOOLS, daemon, run
from gcs_mock import Gcs
from kubelet import Kubelet
from stores import SECRET, USER, Minio
from training import table
from web import Reply, Request, free_port

pytestmark = pytest.mark.deploy

MANIFESTS = ROOT / "deploy/kubernetes"
KUEUE_DEFINITIONS = os.environ.get("COPSE_KUEUE_CRDS")


@pytest.fixture(scope="module")
def server(tmp_path_factory) -> Iterator[list]:
    """The start of a kubectl command."""
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "key", 2048)
    etcd = (
        f"--listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peers}"
    )
    flags = f"""--etcd-servers {store} --bind-address 127.0.0.1 --secure-port {port}
        --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir .
        --token-auth-file tokens --service-account-issuer https://localhost
        --service-account-key-file key --service-account-signing-key-file key
        --service-cluster-ip-range 10.0.0.0/24"""
    kubectl = [TOOLS / "bin/kubectl", "-s", f"https://127.0.0.1:{port}", "--token", token]
    kubectl += ["--certificate-authority", folder / "apiserver.crt", "--request-timeout", "30s"]
    kubectl += ["--cache-dir", folder / "cache"]
    with (
        daemon(folder / "etcd.log", TOOLS / "bin/etcd", *etcd.split(), cwd=folder),
        daemon(folder / "api.log", TOOLS / "bin/kube-apiserver", *flags.split(), cwd=folder),
    ):
        ready = [*kubectl, "get", "--raw", "/readyz"]
        eventually(lambda: subprocess.run(ready, capture_output=True).returncode == 0, 120)
        yield kubectl


@pytest.fixture
def kubectl(server) -> Callable[..., str]:
    """In a new namespace, where a pod short of the strictest security standard is an error."""
    space = f"test-{secrets.token_hex(4)}"
    run(*server, "create", "namespace", space)
    run(*server, "label", "namespace", space, "pod-security.kubernetes.io/warn=restricted")
    return lambda *words: run(*server, "-n", space, "--warnings-as-errors", *words)


def apply(
    kubectl, bases: str, variants: str = "", arguments: Sequence[str] = ()
) -> dict[str, dict]:
    """Returns the objects as stored, by kind and name."""
    relative = Path(os.path.relpath(MANIFESTS))
    overlay = {"resources": [str(relative / base) for base in bases.split()]}
    overlay["components"] = [str(relative / "variants" / name) for name in variants.split()]
    if arguments:
        patch = [
            {"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": arguments}
        ]
        target = {"kind": "Job", "name": "copse-(train|check)"}
        overlay["patches"] = [{"target": target, "patch": json.dumps(patch)}]
    Path("kustomization.yaml").write_text(json.dumps(overlay))
    stored = json.loads(kubectl("apply", "--validate=strict", "-k", ".", "-o", "json"))
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in stored.get("items", [stored])}


@pytest.mark.parametrize(
    "base, workload, variants, signs",
    [
        ("cluster job", "Deployment", "", ["/scratch"]),
        ("cluster", "Deployment", "gpu", ["nvidia.com/gpu", "--gpus=", "/dev/shm", "/scratch"]),
        ("cluster", "Deployment", "workload-identity gcsfuse", ["gke-metadata", "gcsfuse.csi"]),
        ("one-run", "Job", "", ["--wait=", "FailJob"]),
        ("one-run", "Job", "workload-identity gcsfuse", ["gke-gcsfuse/volumes", "/scratch"]),
        ("one-run", "Job", "gpu kueue", ["queue-name", '"suspend": true', "gke-queued"]),
        ("terabyte", "Job", "", ["copse-cuda:0.2.0", "queue-name", "gke-metadata", "/dev/shm"]),
    ],
)
def test_every_variant_is_accepted_and_reaches_the_workers(
    kubectl, base, workload, variants, signs
):
    workers = apply(kubectl, base, variants)[f"{workload}/copse-workers"]
    del workers["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"]
    assert [sign for sign in signs if sign not in json.dumps(workers)] == []


def test_the_worker_beside_the_scheduler_is_smaller_and_takes_no_gpus(kubectl):
    objects = apply(kubectl, "cluster", "head-worker gpu workload-identity gcsfuse")
    pod = objects["Deployment/copse-head-worker"]["spec"]["template"]["spec"]
    limits = {"cpu": "6", "memory": "24Gi", "ephemeral-storage": "100Gi"}
    assert pod["containers"][0]["resources"]["limits"] == limits
    assert pod["containers"][0]["image"] == "copse-cuda"
    assert "data" in [volume["name"] for volume in pod["volumes"]]


def test_the_terabyte_is_checked_first_and_fits_its_machines(kubectl):
    first = kubectl("apply", "-k", MANIFESTS / "terabyte", "-l", "copse/step=check", "-o", "name")
    assert sorted(first.split()) == ["job.batch/copse-check", "serviceaccount/copse-worker"]
    objects = apply(kubectl, "terabyte")
    check, train, workers = (
        objects[f"Job/copse-{n}"]["spec"]["template"] for n in ("check", "train", "workers")
    )
    (checker,), (client,), (worker,) = (
        pod["spec"]["containers"] for pod in (check, train, workers)
    )
    assert (checker["args"], checker["image"]) == (client["args"], worker["image"])
    assert check["spec"]["nodeSelector"] == workers["spec"]["nodeSelector"]
    assert (
        train["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"]
        == "false"
    )
    assert "ports" not in objects["NetworkPolicy/copse-workers"]["spec"]["ingress"][0]

    limits = {
        name: int(size.removesuffix("Gi")) for name, size in worker["resources"]["limits"].items()
    }
    # An a2-ultragpu-8g, less a generous share for the system.
    node = {
        "nvidia.com/gpu": 8,
        "cpu": 96 - 4,
        "memory": 1360 * 0.85,
        "ephemeral-storage": 3000 * 0.8,
    }
    assert [name for name, size in limits.items() if size > node[name]] == []
    scratch = int(worker["args"][-1].removeprefix("--scratch-limit=").removesuffix("G"))
    assert scratch < limits["ephemeral-storage"]
    stated = {f"--worker-threads={limits['cpu']}", f"--worker-memory={limits['memory']}G"}
    assert stated | {f"--worker-scratch={scratch}G"} < set(checker["command"])


def test_the_queues_agree_with_the_definitions_of_kueue(kubectl):
    if KUEUE_DEFINITIONS is None:
        pytest.skip("needs COPSE_KUEUE_CRDS, Kueue's folder config/components/crd/bases")
    kubectl("create", "-f", KUEUE_DEFINITIONS, "--warnings-as-errors=false")
    kubectl("wait", "--for=condition=established", "crd", "--all")
    queues = MANIFESTS / "variants/kueue/queues.yaml"
    assert kubectl("apply", "--validate=strict", "-f", queues).count("created") == 5


class Bucket:
    """my-bucket, on a host of its own."""

    def __init__(self, network) -> None:
        self.prefix = network.add_host("storage")
        self.address = f"{network.hosts['storage']}:9000"
        self.env = Minio().env(f"http://{self.address}")

    def request(self, path: str, *flags: object) -> bytes | None:
        signing = ["--aws-sigv4", f"aws:amz:{Minio.region}:s3", "-u", f"{USER}:{SECRET}"]
        curl = [TOOLS / "bin/curl", "-sf", "--noproxy", "*", *signing, *flags]
        url = f"http://{self.address}/my-bucket{path}"
        done = subprocess.run([*self.prefix, *curl, url], capture_output=True)
        return None if done.returncode else done.stdout


@pytest.fixture
def bucket(network, tmp_path) -> Iterator[Bucket]:
    made = Bucket(network)
    command = [*made.prefix, "minio", "server", tmp_path / "minio", "--address", made.address]
    with daemon(tmp_path / "minio.log", *command, env=os.environ | Minio().settings(tmp_path)):
        eventually(lambda: made.request("", "-X", "PUT") is not None)
        yield made


@pytest.fixture
def storage_env(bucket) -> dict[str, str]:
    return bucket.env


@pytest.fixture
def deploy(kubectl, network, storage_env, installed, tmp_path) -> Iterator[Callable[..., Kubelet]]:
    """Makes the secrets as docs/deploying.md does."""
    copse("key", "key")
    Path("token").write_text(secrets.token_hex(32))
    kubectl("create", "secret", "generic", "copse", "--from-file=key", "--from-file=token")
    keys = [f"--from-literal={name}={value}" for name, value in storage_env.items()]
    kubectl("create", "secret", "generic", "copse-storage", *keys)
    made = json.loads(kubectl("get", "secrets", "-o", "json"))["items"]
    with contextlib.ExitStack() as stack:
        yield lambda *what: stack.enter_context(
            Kubelet([*apply(kubectl, *what).values(), *made], network, installed, tmp_path)
        )


@pytest.fixture
def expected_model(bucket) -> bytes:
    """Of the data that it puts in the bucket."""
    copse("generate", "data", "--rows", 6000, "--features", 5, "--partitions", 6)
    for file in Path("data").glob("*.parquet"):
        assert bucket.request(f"/train/{file.name}", "-T", file) is not None
    copse("train", "data", "--label", "label", "--model", "local.ubj", "--threads", 1)
    return Path("local.ubj").read_bytes()


def test_the_standing_cluster_trains_though_its_scheduler_starts_last(
    deploy, bucket, expected_model
):
    kubelet = deploy("cluster job", "head-worker")
    (client,), workers = kubelet.start_pods("client"), kubelet.start_pods("worker")
    (scheduler,) = kubelet.start_pods("scheduler")
    assert client.wait(120) == 0
    assert bucket.request("/model.ubj") == expected_model
    assert [kubelet.stop(daemon) for daemon in [*workers, scheduler]] == [0] * 4


def finish_run(kubelet: Kubelet) -> int:
    """Training's status, once the workers have ended well by themselves."""
    (client,), workers = kubelet.start_pods("scheduler"), kubelet.start_pods("worker")
    status = client.wait(120)
    assert kubelet.stop(kubelet.containers["copse-train-0", "scheduler"]) == 0
    assert [worker.wait(30) for worker in workers] == [0, 0]
    return status


def test_one_run_trains_and_leaves_nothing_running(deploy, bucket, expected_model):
    assert finish_run(deploy("one-run")) == 0
    assert bucket.request("/model.ubj") == expected_model


def test_one_run_ends_with_the_status_of_training_that_fails(deploy):
    assert finish_run(deploy("one-run")) == 1


class TestOnGoogle:
    """The store and the metadata server are mocks on each pod's loopback."""

    STORE, METADATA = 9000, 9001
    JOB = ["gs://box/train/", "--label=y", "--model=gs://box/model.ubj", "--workers=2"]

    @pytest.fixture
    def storage_env(self) -> dict[str, str]:
        store, metadata = f"http://127.0.0.1:{self.STORE}", f"127.0.0.1:{self.METADATA}"
        return {"COPSE_GCS_ENDPOINT": store, "GCE_METADATA_HOST": metadata}

    @pytest.fixture
    def expected_model(self, gcs: Gcs) -> bytes:
        Path("data").mkdir()
        for part in range(6):
            text = table(2000, part).to_csv(index=False).encode()
            Path(f"data/{part}.csv").write_bytes(text)
            gcs.put(f"train/{part}.csv", gzip.compress(text), gzip_encoded=True)
        copse("train", "data", "--label", "y", "--model", "local.ubj", "--threads", 1)
        return Path("local.ubj").read_bytes()

    def start(self, deploy, gcs: Gcs, *flags: str) -> Kubelet:
        """Each pod finds the metadata server away for five seconds after it first asks."""
        first_asked: dict[str, float] = {}

        def metadata(pod: str, request: Request) -> Reply:
            is_away = time.monotonic() < first_asked.setdefault(pod, time.monotonic()) + 5
            return Reply(200, b"unsent", cut_at=0) if is_away else gcs.grant(request)

        kubelet = deploy("one-run check", "workload-identity", [*self.JOB, *flags])
        kubelet.serve_on_loopback(lambda _, request: gcs.answer(request), self.STORE)
        kubelet.serve_on_loopback(metadata, self.METADATA)
        return kubelet

    def test_a_role_that_cannot_overwrite_is_refused_by_the_check(
        self, deploy, gcs, expected_model
    ):
        gcs.answer = gcs.route_as_creator
        kubelet = self.start(deploy, gcs, "--checkpoint=gs://box/checkpoints/")
        (check,) = kubelet.start_pods("check")
        assert check.wait(120) == 1
        assert "storage.objects.delete" in Path("copse-check-0-check.log").read_text()

    def test_without_checkpoints_that_role_is_enough(self, deploy, gcs, expected_model):
        gcs.answer = gcs.route_as_creator
        kubelet = self.start(deploy, gcs)
        (check,) = kubelet.start_pods("check")
        assert check.wait(120) == 0 and finish_run(kubelet) == 0
        assert gcs.get("model.ubj") == expected_model

    def test_the_workers_outlast_an_eviction_of_the_scheduler(self, deploy, gcs, expected_model):
        flags = ("--checkpoint=gs://box/checkpoints/", "--rounds=1500", "--param=max_depth=2")
        kubelet = self.start(deploy, gcs, *flags)
        (client,), workers = kubelet.start_pods("scheduler"), kubelet.start_pods("worker")
        eventually(
            lambda: any("checkpoint" in k and v.body for k, v in list(gcs.objects.items())), 60
        )
        assert kubelet.stop(client) != 0
        assert kubelet.stop(kubelet.containers["copse-train-0", "scheduler"]) == 0
        shutil.rmtree("copse-train-0-scratch")
        (client,) = kubelet.start_pods("scheduler")
        assert client.wait(120) == 0 and "model.ubj" in gcs.objects
        assert "resuming from the checkpoint" in Path("copse-train-0-train.log").read_text()
        assert kubelet.stop(kubelet.containers["copse-train-0", "scheduler"]) == 0
        assert [worker.wait(30) for worker in workers] == [0, 0]
