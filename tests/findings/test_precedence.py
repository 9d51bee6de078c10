from dataclasses import replace
from itertools import permutations

import pytest

from runwatch.findings.causes.precedence import PRECEDENCE, Basis, Candidate, choose_cause
from runwatch.model.findings import Cause, Finding

TIMEOUTS = (Basis.WEAK_ERROR, "collective_timeout")
SLURM_OOM = (Basis.JOB_OUT_OF_MEMORY, "host_oom")


def candidate(basis, kind, *ranks):
    finding = Finding(kind, "critical", "The same words", "", ranks=ranks)
    return Candidate(basis, finding, Cause.of(finding))


def test_every_basis_has_a_row():
    assert set(PRECEDENCE) == set(Basis)


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ([(Basis.ERROR, "dataloader", 3), TIMEOUTS, SLURM_OOM], "host_oom"),
        ([(Basis.ERROR, "exception", 3), TIMEOUTS, SLURM_OOM], "exception"),
        ([(Basis.ERROR, "exception", 3), (Basis.NODE_FAULT, "hardware", 3)], "hardware"),
        ([(Basis.ERROR, "exception", 3), (Basis.NODE_FAULT, "hardware", 4)], "exception"),
        ([(Basis.ERROR, "scheduler"), (Basis.BROKEN_LOSS, "nan")], "nan"),
        ([(Basis.VANISHED, "killed"), (Basis.BROKEN_LOSS, "nan")], "nan"),
        ([(Basis.ERROR, "killed"), (Basis.STALL_BEFORE_KILL, "hang"), TIMEOUTS], "hang"),
        ([(Basis.ERROR, "segfault"), (Basis.ERROR, "a_users_own_kind")], "a_users_own_kind"),
    ],
)
def test_the_cause_does_not_depend_on_the_order_in_which_it_was_found(given, kind):
    for order in permutations(given):
        assert choose_cause(candidate(*each) for each in order).finding.kind == kind


@pytest.mark.parametrize(
    ("verdict", "wins"),
    [(Basis.JOB_STOPPED, True), (Basis.JOB_OUT_OF_MEMORY, True), (Basis.JOB_FAILED, False)],
)
def test_a_caught_error_yields_to_a_verdict_that_names_a_reason(verdict, wins):
    error, ending = candidate(Basis.ERROR, "oom"), candidate(verdict, "scheduler")
    caught = replace(error, was_caught=True)
    assert choose_cause([caught, ending]) is (ending if wins else caught)
    assert choose_cause([error, ending]) is error
