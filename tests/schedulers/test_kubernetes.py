"""The manifests in deploy/kubernetes, from `kubectl apply` to labels."""

import json

import pytest

from schedulers.cells import check_result, write_cells
from schedulers.control_plane import ControlPlane
from schedulers.hosts import ROOT, Processes, eventually, kill
from schedulers.pods import Node, selects
from specclust_dask import __version__

pytestmark = pytest.mark.schedulers
MANIFESTS = ROOT / "deploy/kubernetes"
N_CLUSTERS = 20  # as in base/job.toml


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory, tools):
    with Processes(tmp_path_factory.mktemp("kubernetes")) as processes:
        kubernetes = ControlPlane(processes, tools)
        kubernetes.kubectl("apply", "-k", MANIFESTS / "storage")
        eventually(lambda: kubernetes.get("serviceaccounts"))
        yield kubernetes


@pytest.fixture
def apply(kubernetes):
    """Applies an overlay. Deleting it afterwards must leave the data's volume."""
    applied = []

    def apply(overlay):
        applied.append(MANIFESTS / "overlays" / overlay)
        kubernetes.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", applied[-1])

    yield apply
    for overlay in applied:
        kubernetes.kubectl("delete", "-k", overlay)
    eventually(lambda: not kubernetes.get("pods,jobs,deployments"))
    assert kubernetes.get("persistentvolumeclaims")


@pytest.fixture
def node(kubernetes, processes, kernels):
    return Node(kubernetes, processes, kernels)


def pending(kubernetes, count=1, component=None):
    """The Pods that wait for a node, once there are `count`."""
    words = ["pods", "--field-selector=status.phase=Pending"]
    words += [f"--selector=dask.org/component={component}"] if component else []
    return eventually(lambda: pods if len(pods := kubernetes.get(*words)) == count else None)


def outcome(kubernetes, job="specclust"):
    """Why a Job ended."""
    conditions = eventually(lambda: kubernetes.get("job", job)["status"].get("conditions"))
    return conditions[-1]["reason"]


def test_the_namespace_admits_only_restricted_pods(kubernetes):
    words = ["create", "--dry-run=server", "--output=json", "-f"]
    pod = json.loads(kubernetes.kubectl(*words, MANIFESTS / "files.yaml"))
    pod["spec"]["securityContext"]["runAsNonRoot"] = False
    assert "violates PodSecurity" in kubernetes.attempt(*words, "-", input=json.dumps(pod)).stderr


@pytest.mark.parametrize(("overlay", "count"), [("job", 1), ("daskjob", 4)])
def test_every_pod_is_limited_and_under_the_network_policy(kubernetes, apply, overlay, count):
    apply(overlay)
    policy = kubernetes.get("networkpolicy", "specclust")["spec"]
    ours = policy["podSelector"]["matchLabels"]
    assert ours and policy["ingress"] == [{"from": [{"podSelector": {"matchLabels": ours}}]}]
    for pod in pending(kubernetes, count):
        (container,) = pod["spec"]["containers"]
        assert selects(ours, pod)
        assert container["image"] == f"registry.example/specclust-dask:{__version__}"
        assert set(container["resources"]["limits"]) == {"cpu", "memory", "ephemeral-storage"}
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert not pod["spec"]["automountServiceAccountToken"]


def test_a_killed_job_is_retried_and_resumes(kubernetes, apply, node):
    truth = write_cells(node.volume / "input.h5ad", N_CLUSTERS)
    apply("job")
    first = node.start(*pending(kubernetes))
    eventually(lambda: "graph: done" in node.processes.log(first.name) or first.process.poll(), 600)
    kill(first.process)
    node.finish(first, expected=137)

    second = node.start(*pending(kubernetes))
    node.finish(second)
    assert outcome(kubernetes) == "CompletionsReached"
    assert check_result(node.volume / "result", truth)["resumed_stages"]


def test_bad_input_is_not_retried(kubernetes, apply, node):
    apply("job")
    pod = node.start(*pending(kubernetes))
    node.finish(pod, expected=2)
    assert "input.h5ad" in node.processes.log(pod.name)
    assert outcome(kubernetes) == "PodFailurePolicy"


def test_each_run_of_the_cronjob_keeps_a_result_of_its_own(kubernetes, apply, node):
    apply("cronjob")
    kubernetes.kubectl("patch", "cronjob", "specclust", '--patch={"spec": {"suspend": true}}')
    assert not kubernetes.get("jobs")
    truths = {}
    for seed, night in enumerate(["monday", "tuesday"]):
        truths[night] = write_cells(node.volume / "input.h5ad", N_CLUSTERS, seed)
        kubernetes.kubectl("create", "job", night, "--from=cronjob/specclust")
        node.finish(node.start(*pending(kubernetes)))
        assert outcome(kubernetes, night) == "CompletionsReached"
    for night, truth in truths.items():
        check_result(node.volume / "runs" / night, truth)


def test_the_daskjob_runs_and_its_cluster_is_removed(kubernetes, apply, node):
    truth = write_cells(node.volume / "input.h5ad", N_CLUSTERS)
    apply("daskjob")
    pending(kubernetes, 4)
    runner = node.start(*pending(kubernetes, 1, "job-runner"))  # Pods start in any order
    workers = [node.start(pod) for pod in pending(kubernetes, 2, "worker")]
    scheduler = node.start(*pending(kubernetes, 1, "scheduler"))
    runner.process.wait(600)

    assert scheduler.host.open_ports() == {8786}
    assert [len(worker.host.open_ports()) for worker in workers] == [2, 2]  # itself and its nanny
    node.finish(runner)
    cluster = check_result(node.volume / "result", truth)["cluster"]
    assert cluster == {"kind": "scheduler", "workers": 2, "threads": 8}
    eventually(lambda: kubernetes.get("daskjob/specclust")["status"]["jobStatus"] == "Successful")
    eventually(lambda: not kubernetes.get("daskclusters,deployments,services"))
