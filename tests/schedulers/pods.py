"""Stands in for a node: runs the API server's Pods as local processes.

Each has its manifest's command, environment, user and mounts, a read-only root and an address of
its own. This Python replaces the image. Resource limits and the NetworkPolicy are not enforced.
"""

import re
from dataclasses import dataclass
from subprocess import Popen

from dask.utils import parse_bytes

from schedulers.hosts import Host, contained, open_folder


@dataclass
class Pod:
    name: str
    host: Host
    process: Popen


def selects(selector, pod):
    return selector.items() <= pod["metadata"].get("labels", {}).items()


class Node:
    def __init__(self, kubernetes, processes, kernels):
        self.kubernetes, self.processes, self._kernels = kubernetes, processes, kernels
        self.volume = open_folder(processes.folder / "volume")

    def start(self, pod):
        name, spec = pod["metadata"]["name"], pod["spec"]
        (container,) = spec["containers"]
        host = Host(name)
        for service in self.kubernetes.get("services"):
            if selects(service["spec"]["selector"], pod):
                host.answer_to("{name}.{namespace}.svc.cluster.local".format(**service["metadata"]))

        environment = self._environment(container, pod["metadata"]["labels"], host)
        command = [
            re.sub(r"\$\((\w+)\)", lambda match: environment[match[1]], word)
            for word in container["command"] + container["args"]
        ]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        writable, read_only = {}, {}
        for mount in container["volumeMounts"]:
            mounts = read_only if mount.get("readOnly") else writable
            mounts[mount["mountPath"]] = self._folder(name, volumes[mount["name"]])
        writable[environment["NUMBA_CACHE_DIR"]] = self._kernels
        user = spec["securityContext"]["runAsUser"]
        words = host.command(*contained(command, user, environment, writable, read_only))
        self.kubernetes.set_status(name, {"phase": "Running"})
        return Pod(name, host, self.processes.start(name, *words))

    def finish(self, pod, expected=0):
        """Waits for the process, and tells the API server how it ended."""
        code = pod.process.wait(600)
        code = 128 - code if code < 0 else code
        assert code == expected, self.processes.log(pod.name)
        ended = {"name": "specclust", "state": {"terminated": {"exitCode": code}}}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [ended]}
        self.kubernetes.set_status(pod.name, status)

    def _environment(self, container, labels, host):
        limits = container["resources"]["limits"]
        fields = {
            "status.podIP": host.address,
            "limits.cpu": limits["cpu"],
            "limits.memory": str(parse_bytes(limits["memory"])),
        } | {f"metadata.labels['{name}']": value for name, value in labels.items()}
        environment = {}
        for source in container["envFrom"]:
            environment |= self.kubernetes.get("configmap", source["configMapRef"]["name"])["data"]
        for item in container.get("env", []):
            match item:
                case {"valueFrom": {"fieldRef": {"fieldPath": field}}}:
                    environment[item["name"]] = fields[field]
                case {"valueFrom": {"resourceFieldRef": {"resource": field}}}:
                    environment[item["name"]] = fields[field]
                case _:
                    environment[item["name"]] = item["value"]
        return environment

    def _folder(self, pod, volume):
        if claim := volume.get("persistentVolumeClaim"):
            self.kubernetes.get("persistentvolumeclaim", claim["claimName"])
            return self.volume
        folder = open_folder(self.processes.folder / pod / volume["name"])
        if source := volume.get("configMap"):
            for name, text in self.kubernetes.get("configmap", source["name"])["data"].items():
                (folder / name).write_text(text)
        return folder
