import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.collectors.targets import HostTarget, Targets, parse_targets
from runwatch.model.problem import Problem


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("word", "host"),
    [
        ("n1", HostTarget("n1", "n1")),
        ("n1.cluster.local", HostTarget("n1.cluster.local", "n1.cluster.local")),
        ("ssh://train.log", HostTarget("train.log", "train.log")),
        ("ssh://al@n1:22/", HostTarget("al@n1:22", "n1", "al", 22)),
        ("al@n1:2222:/a,b/*.log", HostTarget("al@n1:2222", "n1", "al", 2222, ("/a,b/*.log",))),
        ("n1:~/rank[0-3].log", HostTarget("n1", "n1", logs=("~/rank[0-3].log",))),
        ("fd00::1", HostTarget("fd00::1", "fd00::1")),
        ("al@[::1]:22:/x", HostTarget("al@[::1]:22", "::1", "al", 22, ("/x",))),
    ],
)
def test_one_host(word, host):
    assert parse_targets([word]) == Targets((host,), ())


def test_ranges_and_lists():
    hosts = parse_targets(["al@n[08-10,20]:22,login"]).hosts
    expected = ["al@n08:22", "al@n09:22", "al@n10:22", "al@n20:22", "login"]
    assert [host.name for host in hosts] == expected


def test_a_host_named_twice_is_one_host():
    hosts = parse_targets(["n1:/a", "ssh://N1", "n[1]:/b"]).hosts
    assert hosts == (HostTarget("n1", "n1", logs=("/a", "/b")),)


@pytest.mark.parametrize("word", ["-", "a.log", "a.log.gz", "logs/", "./x", "*.out", "a/b:/c"])
def test_a_missing_file_is_not_taken_for_a_host(word):
    assert parse_targets([word]) == Targets((), (word,))


def test_existing_paths_win_and_globs_are_expanded(tmp_path):
    for name in ("n1", "b.log", "a.log"):
        (tmp_path / name).touch()
    targets = parse_targets(["n1", "*.log", "a.log", "ssh://n1"])
    assert targets == Targets((HostTarget("n1", "n1"),), ("n1", "a.log", "b.log"))


@pytest.mark.parametrize(
    "word",
    [
        *["", "ssh://", "n[3-1]", "n[1", "n[1-5000]", "n[1-999999999]", "n:0", "n:70000", "n:"],
        *["n:a.log", "-v", "al@-v", "-v@n", "@n", "a;b", "$(a)", "a b", "a\nb"],
    ],
)
def test_nonsense_gets_one_line(word):
    with pytest.raises(Problem) as raised:
        parse_targets([word])
    assert "\n" not in str(raised.value)


@given(st.text("ab1-[]:@,%;$ \n", max_size=12))
def test_an_accepted_address_is_harmless_in_a_command(word):
    with contextlib.suppress(Problem):
        for host in parse_targets([word]).hosts:
            assert re.fullmatch(r"[\w:][\w:.%-]*", host.address)
