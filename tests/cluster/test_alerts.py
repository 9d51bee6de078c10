"""A real two-node torchrun job crashes while a headless runwatch watches it."""

import json
import sys

import pytest

from tests.support.cluster import Cluster
from tests.support.torchrun import start_torchrun

pytestmark = pytest.mark.cluster


def test_one_crash_is_one_or_two_messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    heard = folder / "heard.jsonl"
    with Cluster(folder) as cluster:
        hosts = [cluster.add_host(name) for name in ("node01", "node02")]
        start_torchrun(hosts)
        watch = cluster.start(
            *(sys.executable, "-m", "runwatch", "-F", cluster.ssh_config, "node01,node02"),
            *("--headless", "--until-done", "--fail-on=critical", "--format=json"),
            *("--on-finding", f"cat >> {heard}"),
        )
        assert json.loads(watch.stdout.readline())["old"]
        (hosts[1].home / "order").write_text("exception")
        (hosts[1].home / "order").rename(hosts[1].home / "fault.2")
        assert watch.wait(120) == 1
    messages = [json.loads(line) for line in heard.read_text().splitlines()]
    assert len(messages) in (1, 2)
    assert messages[-1]["state"] == "failed"
    assert (messages[-1]["cause"]["kind"], messages[-1]["cause"]["rank"]) == ("exception", 2)
