from runwatch.cli.build_watch import build_watch
from runwatch.model.options import Options


def test_the_port_demo_brings_its_baseline_and_tolerance():
    watch = build_watch(Options(demo="port"), previews=False)
    try:
        (run,) = next(each for each in watch.snapshots() if not each.loading).runs
    finally:
        watch.close()
    assert run.comparison.limits("loss") == (-2, 2)
    assert run.comparison.verdict == "fail"
    assert [each.name for each in run.comparison.differences] == ["attention_softmax_in_fp32"]
