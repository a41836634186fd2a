"""A real API server, controller manager and Dask operator. There is no node, so no Pod starts."""

import json
import os
import secrets
import subprocess
from pathlib import Path

from schedulers.hosts import call, eventually

SERVER = "https://127.0.0.1:6443"


class ControlPlane:
    def __init__(self, processes, tools):
        folder, token = processes.folder, secrets.token_hex()
        self._environment = os.environ | {"KUBECONFIG": str(folder / "kubeconfig")}
        _start_api_server(processes, token)
        authority = f"--certificate-authority={folder}/apiserver.crt"
        self.kubectl("config", "set-cluster", "test", f"--server={SERVER}", authority)
        self.kubectl("config", "set-credentials", "admin", f"--token={token}")
        context = ["--cluster=test", "--user=admin", "--namespace=specclust"]
        self.kubectl("config", "set-context", "test", *context)
        self.kubectl("config", "use-context", "test")
        eventually(lambda: self.attempt("get", "--raw=/readyz").returncode == 0)

        (definitions,) = Path(tools, "operator").glob("lib/**/dask-kubernetes-operator/crds")
        self.kubectl("create", "-f", definitions)
        self.kubectl("wait", "--for=condition=established", "crd", "--all")
        controllers = "job,cronjob,deployment,replicaset,serviceaccount,garbagecollector"
        processes.start(
            "controllers",
            "kube-controller-manager",
            f"--kubeconfig={folder}/kubeconfig",
            f"--controllers={controllers}",
            "--secure-port=0",
            "--leader-elect=false",
        )
        processes.start(
            "operator",
            f"{tools}/operator/bin/kopf",
            "run",
            "--module=dask_kubernetes.operator.controller",
            "--standalone",
            "--all-namespaces",
            env=self._environment,
        )

    def kubectl(self, *words, **options):
        return call("kubectl", *words, env=self._environment, **options)

    def attempt(self, *words, **options):
        command = ["kubectl", *map(str, words)]
        return subprocess.run(
            command, env=self._environment, capture_output=True, text=True, **options
        )

    def get(self, *words):
        found = json.loads(self.kubectl("get", *words, "--output=json"))
        return found.get("items", found)

    def set_status(self, pod, status):
        patch = f"--patch={json.dumps({'status': status})}"
        self.kubectl("patch", "pod", pod, "--subresource=status", patch)


def _start_api_server(processes, token):
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    folder = processes.folder
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key = rsa.generate_private_key(65537, 2048)
    text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    (folder / "accounts.key").write_bytes(text)
    processes.start("etcd", "etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
    processes.start(
        "api-server",
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={folder}",
        f"--service-account-key-file={folder}/accounts.key",
        f"--service-account-signing-key-file={folder}/accounts.key",
        f"--service-account-issuer={SERVER}",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--disable-admission-plugins=StorageObjectInUseProtection",
    )
