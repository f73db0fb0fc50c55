"""Runs pods as a kubelet would, with no container engine: each in a network namespace, and each
container as its user, on a read-only root that holds only the image and its volumes."""

import base64
import contextlib
import os
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
from cluster import eventually
from deployment import TOOLS, daemon
from network import Network
from web import Reply, Request, Server


@dataclass
class Pod:
    name: str
    labels: dict[str, str]
    spec: dict

    def matches(self, labels: dict[str, str]) -> bool:
        return labels.items() <= self.labels.items()


class Kubelet(contextlib.ExitStack):
    def __init__(self, objects: list[dict], network: Network, image: Path, folder: Path) -> None:
        """`objects` are as the API server has them, with its defaults and labels."""
        super().__init__()
        self.objects, self.network, self.image, self.folder = objects, network, image, folder
        self.pods = [pod for each in objects for pod in self._pods_of(each)]
        self.prefixes = {pod.name: network.add_host(pod.name[-12:]) for pod in self.pods}
        self.containers: dict[tuple[str, str], subprocess.Popen] = {}
        hosts = ["127.0.0.1 localhost"]
        for service in self._all("Service"):
            (pod,) = (pod for pod in self.pods if pod.matches(service["spec"]["selector"]))
            hosts.append(f"{self.address(pod)} {service['metadata']['name']}")
        (folder / "hosts").write_text("\n".join(hosts) + "\n")
        for policy in self._all("NetworkPolicy"):
            self._enforce(policy["spec"])

    def _all(self, kind: str) -> list[dict]:
        return [each for each in self.objects if each["kind"] == kind]

    def _pods_of(self, workload: dict) -> list[Pod]:
        spec = workload.get("spec", {})
        if "template" not in spec:
            return []
        template = spec["template"]
        claims = [claim["metadata"] for claim in spec.get("volumeClaimTemplates", [])]
        pod_spec = template["spec"] | {"volumes": template["spec"]["volumes"] + claims}
        return [
            Pod(f"{workload['metadata']['name']}-{i}", template["metadata"]["labels"], pod_spec)
            for i in range(spec.get("replicas", spec.get("parallelism")))
        ]

    def _enforce(self, policy: dict) -> None:
        ((source,),) = (rule["from"] for rule in policy["ingress"] if "ports" not in rule)
        admitted = [pod for pod in self.pods if pod.matches(source["podSelector"]["matchLabels"])]
        rule = f"ip saddr {{ {', '.join(map(self.address, admitted))} }}"
        for pod in self.pods:
            if pod.matches(policy["podSelector"]["matchLabels"]):
                self.network.allow_only(pod.name[-12:], rule)

    def _secret(self, name: str) -> dict[str, str]:
        (secret,) = (each for each in self._all("Secret") if each["metadata"]["name"] == name)
        return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}

    def _volume(self, pod: Pod, name: str) -> Path:
        """Owned by root and the pod's fsGroup."""
        (volume,) = (volume for volume in pod.spec["volumes"] if volume["name"] == name)
        folder = self.folder / f"{pod.name}-{name}"
        folder.mkdir(exist_ok=True)
        modes = {folder: 0o2775}
        if secret := volume.get("secret"):
            for key, value in self._secret(secret["secretName"]).items():
                (folder / key).write_text(value)
                modes[folder / key] = secret["defaultMode"]
        for path, mode in modes.items():
            os.chown(path, 0, pod.spec["securityContext"]["fsGroup"])
            path.chmod(mode)
        return folder

    def _environment(self, pod: Pod, container: dict) -> dict[str, str]:
        fields = {f"metadata.labels['{key}']": value for key, value in pod.labels.items()}
        fields["metadata.name"] = pod.name
        env = {"PATH": "/opt/copse/bin:/usr/bin:/bin", "HOME": "/home/copse"}
        for source in container.get("envFrom", []):
            env |= self._secret(source["secretRef"]["name"])
        for each in container.get("env", []):
            env[each["name"]] = (
                each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            )
        return env

    def address(self, pod: Pod) -> str:
        return self.network.hosts[pod.name[-12:]]

    def start(self, pod: Pod, container: dict) -> subprocess.Popen:
        env = self._environment(pod, container)
        words = [
            re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word)
            for word in container["command"] + container["args"]
        ]
        root = ["--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        root += ["--perms", "755", "--dir", "/etc", "--perms", "755", "--dir", "/opt"]
        root += [
            "--perms",
            "755",
            "--dir",
            "/var",
            "--ro-bind",
            self.folder / "hosts",
            "/etc/hosts",
        ]
        root += ["--ro-bind", self.image, "/opt/copse"]
        for system in ["/usr", "/bin", "/lib", "/lib64"]:
            root += ["--ro-bind-try", system, system]
        for mount in container["volumeMounts"]:
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            root += [how, self._volume(pod, mount["name"]), mount["mountPath"]]
        security = pod.spec["securityContext"]
        user = ["setpriv", "--reuid", security["runAsUser"], "--regid", security["fsGroup"]]
        user += ["--clear-groups", "--no-new-privs", "--pdeathsig", "KILL"]
        sandbox = [TOOLS / "bin/bwrap", *root, "--remount-ro", "/", *user]
        clean = ["env", "-i", *(f"{name}={value}" for name, value in env.items())]
        log = self.folder / f"{pod.name}-{container['name']}.log"
        process = self.enter_context(
            daemon(log, *self.prefixes[pod.name], *clean, *sandbox, *words)
        )
        self.containers[pod.name, container["name"]] = process
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
            if probe in container:
                self._await_probe(pod, container, container[probe]["httpGet"])
        return process

    def _await_probe(self, pod: Pod, container: dict, request: dict) -> None:
        named = {port["name"]: port["containerPort"] for port in container.get("ports", [])}
        port = named.get(request["port"], request["port"])
        url = f"http://{self.address(pod)}:{port}{request['path']}"
        curl = [*self.prefixes[pod.name], "curl", "-sf", "--noproxy", "*", "-m", "5", url]
        eventually(lambda: subprocess.run(curl, capture_output=True).returncode == 0)

    def start_pods(self, component: str) -> list[subprocess.Popen]:
        """Returns their main containers."""
        started = []
        for pod in self.pods:
            if pod.labels["app.kubernetes.io/component"] == component:
                for sidecar in pod.spec.get("initContainers", []):
                    self.start(pod, sidecar)
                started += [self.start(pod, container) for container in pod.spec["containers"]]
        return started

    def serve_on_loopback(self, answer: Callable[[str, Request], Reply], port: int) -> None:
        """Has a mock listen inside every pod. It is told the name of the pod that asks."""

        def listen_in(pod: Pod) -> Server:
            self.network.enter(pod.name[-12:])
            return Server(lambda request: answer(pod.name, request), port=port)

        for pod in self.pods:
            with ThreadPoolExecutor(1) as thread:
                self.enter_context(thread.submit(listen_in, pod).result())

    def stop(self, container: subprocess.Popen) -> int:
        """SIGTERM to its first process."""
        (first,) = psutil.Process(container.pid).children()
        first.terminate()
        return container.wait(30)
