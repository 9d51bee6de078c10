import json
from dataclasses import replace

from runwatch.model.events import RunEvent
from runwatch.model.findings import Cause
from runwatch.model.snapshot import Run
from runwatch.outputs.alerts.crash_loops import CrashLoopFilter
from runwatch.outputs.alerts.grouping import AlertGrouper
from runwatch.outputs.alerts.message import compose_message
from runwatch.outputs.event_detector import EventDetector
from tests.support.scene import Scene, traceback


def crash(number, kind="oom", **changes):
    run = Run(f"r{number}", "failed", script="train.py", cause=Cause(kind, "It died"))
    return replace(run, **changes)


def counts(*timed_runs, until):
    """For each message, when it went out and the count that it gave."""
    loops, runs, sent = CrashLoopFilter(), dict(timed_runs), []
    for now in range(0, until, 10):
        groups = [[RunEvent(now, runs[now])]] if now in runs else []
        sent += [(now, alert.failures) for alert in loops.alerts(groups, now, flush=False)]
    return sent


def test_fourteen_crashes_before_any_step_send_one_alert_and_a_count():
    scene, detector, grouper, loops = Scene(), EventDetector(), AlertGrouper(), CrashLoopFilter()
    messages = []
    for tick in range(160):
        if tick % 6 == 1 and tick < 6 * 14:
            scene.write(traceback(0, "KeyError: 'labels'"), path=f"slurm-{4100 + 7 * tick}.out")
        scene.now += 10
        grouper.add(detector.events(scene.snapshot()), scene.now)
        for alert in loops.alerts(grouper.due(scene.now), scene.now, flush=False):
            messages.append(compose_message(alert.events, None, alert.failures))

    assert [json.loads(message.json).get("failures") for message in messages] == [None, 14]
    assert "14 launches have failed alike" in messages[1].title


def test_a_loop_that_goes_on_is_counted_once_an_hour():
    crashes = [(300 * number, crash(number)) for number in range(20)]
    assert counts(*crashes, until=7000) == [(0, None), (3900, 14), (6300, 20)]


def test_the_count_comes_before_the_finish():
    finished = crash(2, state="finished", cause=None)
    sent = counts((0, crash(0)), (60, crash(1)), (120, finished), until=2000)
    assert sent == [(0, None), (120, 2), (120, None)]


def test_other_failures_are_not_held():
    first = crash(0, ended_at=100.0)
    for other in (crash(1, "hardware"), crash(1, script="eval.py"), crash(1, started_at=50.0)):
        assert counts((0, first), (60, other), until=2000) == [(0, None), (60, None)]
    assert counts((0, first), (2000, crash(1)), until=3000) == [(0, None), (2000, None)]
