"""Metrics as Prometheus meets them."""

import socket
from dataclasses import replace
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from runwatch.model.steps import METRICS
from runwatch.outputs.prometheus.families import families
from tests.support import snapshots


def page(snapshot, later_s=0):
    found = families(snapshot, snapshot.taken_at + later_s)
    return generate_latest(SimpleNamespace(collect=lambda: found)).decode()


def samples(text, name=None):
    every = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return [sample for sample in every if name is None or sample.name == f"runwatch_{name}"]


def everything():
    """A snapshot that has a value for every metric."""
    base = snapshots.hung()
    system = replace(base.hosts[0].system, rdma_in_bytes_per_s=1.0, rdma_out_bytes_per_s=1.0)
    base = replace(base, hosts=(replace(base.hosts[0], system=system), *base.hosts[1:]))
    latest = dict.fromkeys(METRICS, 0.5)
    ranks = tuple(replace(rank, latest=latest) for rank in snapshots.per_rank().runs[0].ranks)
    findings = snapshots.troubled().runs[0].findings
    return snapshots.with_run(base, state="running", latest=latest, ranks=ranks, findings=findings)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port, path="/metrics"):
    """The body, or nothing while the server is not yet there."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()
    except OSError:
        return ""
