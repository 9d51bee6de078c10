import pickle
from contextlib import suppress
from random import Random

import pytest

from runwatch.evidence.flight_dump import load_dump
from runwatch.evidence.plain_pickle import load_plain
from runwatch.model.problem import Problem
from tests.support.flight_dumps import samples


def plain(random, depth=0):
    kind = random.randrange(7 if depth < 4 else 4)
    if kind < 4:
        number = random.randint(-(2 ** random.randrange(70)), 2 ** random.randrange(70))
        scalar = random.choice([None, True, False])
        return (scalar, number, random.random(), "秩a" * random.randrange(200))[kind]
    items = [plain(random, depth + 1) for _ in range(random.randrange(6))]
    items += items[:1]  # shared
    return (items, tuple(items), {str(key): item for key, item in enumerate(items)})[kind - 4]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_comes_back(protocol):
    for seed in range(100):
        value = plain(Random(seed))
        assert load_plain(pickle.dumps(value, protocol)) == value


@pytest.mark.parametrize("protocol", range(6))
def test_nothing_is_called(protocol, tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    with pytest.raises(Problem):
        load_plain(pickle.dumps({"entries": [Writes()]}, protocol))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "data",
    [b"(" * 100, b")" + b"\x85" * 100 + b".", b"})Ns.", b"X\xff\xff\xff\x7fa.", b"\x8a\xff", b""],
    ids=["marks", "tuples", "a tuple as a key", "a long text", "a long number", "nothing"],
)
def test_limits(data):
    with pytest.raises(Problem):
        load_plain(data)


def test_shared_parts_are_not_walked():
    shared = [1]
    for _ in range(25):
        shared = [shared] * 10
    fields = dict.fromkeys(("process_group", "input_sizes", "input_dtypes", "state"), shared)
    content = {"entries": [fields | {"seq_id": 1}], "pg_config": {"0": {"ranks": shared}}}
    assert load_dump(pickle.dumps(content, 2)).members == {"0": ()}


def test_damage_gives_a_problem_and_no_other_error():
    read = 0
    for seed in range(600):
        random = Random(seed)
        data = bytearray(random.choice(samples()))
        data[random.randrange(len(data))] = random.randrange(256)
        with suppress(Problem):
            load_dump(bytes(data))
            read += 1
    assert 0 < read < 600
