import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.cli.hostfile import read_hostfile
from runwatch.cli.sources import resolve_targets
from runwatch.model.options import Options
from runwatch.model.problem import Problem
from tests.cli.test_config import configure
from tests.support.program import runwatch

NOWHERE = ("--via", "sh -c 'echo no such node: $0 >&2' {host}")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("hosts") / "hostfile"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_hostfile(str(path))

    return read


def names(found):
    return " ".join(host.name for host in found.hosts)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("n1", "n1"),
        ("n1 slots=8 max_slots=8\nn2\tslots = 8  # new", "n1 n2"),
        ("n1:8 binding=user:0,2\nn[2-3]:4\n[fd00::1]:4\nfd00::2", "n1 n2 n3 [fd00::1] fd00::2"),
        ("n1:2222\nssh://n2:22\nn3 port=22 username=al", "n1:2222 n2:22 al@n3:22"),
        ("n1 8\nn2 n3\nn4, n5\nn6,login", "n1 n2 n3 n4 n5 n6 login"),
        ("n[1-3]\n^n2", "n1 n3"),
        ('"train.log"\n10.0.0.1', "train.log 10.0.0.1"),
    ],
)
def test_forms(read, text, hosts):
    found = read(text)
    assert (names(found), found.problems) == (hosts, ())


@pytest.mark.parametrize("line", ["Our GPU nodes", "slots=8", "-v", "n[3-1]", "$(a)", "8", "a/b"])
def test_a_bad_line_is_named_and_the_rest_go_on(read, line):
    found = read(f"n1\r\n{line}\r\nn2")
    (problem,) = found.problems
    assert names(found) == "n1 n2"
    assert f"hostfile:2: skipped {line!r}" in problem


@given(
    lines=st.lists(
        st.tuples(
            st.sampled_from(["", " ", "\t", "# old\n", "\n"]),
            st.from_regex(r"[a-z][a-z0-9.-]{0,8}", fullmatch=True),
            st.sampled_from(["", ":8", " slots=8", "\tslots=4 max-slots=8", "\u00a0slots=8"]),
            st.sampled_from(["", "  ", " # 主节点", "#n9"]),
        ),
        min_size=1,
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_hosts_are_read_back_however_they_were_saved(read, lines, ending, encoding):
    found = read("\n".join(map("".join, lines)).replace("\n", ending).encode(encoding))
    assert names(found).split() == list(dict.fromkeys(line[1] for line in lines))
    assert not found.problems


@given(st.binary(max_size=40) | st.text("an1-[]:@,=^;$ \n", max_size=16))
def test_any_content_gives_harmless_names_or_one_problem(read, content):
    with contextlib.suppress(Problem):
        for host in read(content).hosts:
            assert re.fullmatch(r"[\w:][\w:.%-]*", host.address)


@pytest.mark.parametrize("text", ["", "# none yet\n", "\ufeff\r\n", "Our GPU nodes"])
def test_a_file_without_hosts_does_not_watch_this_machine(text):
    done = runwatch("--hostfile", "-", input=text.encode())
    assert (done.returncode, done.stdout) == (2, "")
    assert "names no host" in done.stderr


def test_arguments_groups_and_files_add_up(tmp_path):
    configure('[groups]\nold\u00a0= ["n[1-2]"]\n')
    (tmp_path / "hosts").write_text("n2 slots=8\nslots=8\nn3 slots=8\n")
    done = runwatch("@old", "n0", "--hostfile", "hosts", *NOWHERE, cwd=tmp_path)
    assert re.findall(r"no such node: (\w+)", done.stderr) == ["n1", "n2", "n0", "n3"]
    assert "hosts:2: skipped 'slots=8'" in done.stderr


GROUPS = {"a": ["n[1-2]"], "b": ["b", "n3:/x"], "all": ["a", "@b"], "loop": ["@loop"], "none": []}


@pytest.mark.parametrize(
    ("word", "hosts"),
    [("@a", "n1 n2"), ("all", "n1 n2 b n3"), ("n0,@a", "n0 n1 n2"), ("ssh://a", "a")],
)
def test_groups(word, hosts):
    assert names(resolve_targets(Options(targets=(word,)), GROUPS)[0]) == hosts


def test_logs_after_a_group_are_those_of_all_its_hosts():
    targets, _ = resolve_targets(Options(targets=("@b:/y",)), GROUPS)
    assert [host.logs for host in targets.hosts] == [("/y",), ("/y",)]


def test_a_folder_named_like_a_configured_host_is_taken_with_a_word(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config").write_text("Host n1 n2\n")
    for folder in ("n1", "logs"):
        (tmp_path / folder).mkdir()
    targets, (said,) = resolve_targets(Options(("n1", "n2", "logs"), ssh_config="config"), {})
    assert targets.paths == ("n1", "logs")
    assert "took the folder" in said
    assert "ssh://n1" in said
    assert resolve_targets(Options(("./n1", "ssh://n1"), ssh_config="config"), {})[1] == []


def test_a_file_wins_over_a_bare_group_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").touch()
    assert resolve_targets(Options(targets=("a",)), GROUPS)[0].paths == ("a",)


@pytest.mark.parametrize(
    ("word", "said"), [("@c", "choose from a, b"), ("loop", "contains itself"), ("none", "empty")]
)
def test_a_bad_group_is_explained(word, said):
    with pytest.raises(Problem, match=said):
        resolve_targets(Options(targets=(word,)), GROUPS)
