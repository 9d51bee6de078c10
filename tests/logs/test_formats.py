import pytest

from runwatch.logs.catalog import built_in
from runwatch.runs.examples import mistakes
from tests.support.scene import megatron, megatron_log, read_log, rows

CATALOG = built_in()


@pytest.mark.parametrize("format", CATALOG.formats, ids=lambda format: format.name)
def test_each_format_reads_its_own_examples_among_all_the_others(format):
    assert format.examples
    assert list(mistakes(format, CATALOG)) == []


@pytest.mark.parametrize("rule", CATALOG.errors, ids=lambda rule: rule.needles[0])
def test_each_error_example_is_claimed_by_its_own_signature(rule):
    assert rule.examples
    for example in rule.examples:
        assert next(other for other in CATALOG.errors if other.matches(example)) is rule


def test_a_megatron_loss_lost_to_a_torn_line_is_not_taken_for_nan():
    torn = megatron(3).replace("2.500000E+00", "2.50Loading extension module")
    table = rows(read_log(megatron_log([2.5, 2.5]) + torn))
    assert "loss" not in table[3]
    assert table[3]["grad_norm"] == "1.25"


def test_a_zero_loss_that_megatron_hides_is_not_taken_for_nan():
    assert "loss" not in rows(read_log(megatron(1) + megatron(2, None, grad_norm=0)))[2]


def test_a_step_glued_to_another_is_read_too():
    glued = megatron(1, 3.0).rstrip("\n") + megatron(2, 2.0)
    assert [row["loss"] for row in rows(read_log(glued)).values()] == ["3", "2"]
