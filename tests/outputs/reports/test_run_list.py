from runwatch.outputs.reports.run_list import run_rows
from tests.support.scene import Scene


def test_a_long_name_of_an_evaluation_leaves_room_for_its_value():
    scene = Scene()
    scene.write(
        "step:1 - actor/pg_loss:0.02 - critic/score/mean:0.3 - timing_s/step:70.2\n"
        "step:1 - val/test_score/some/long/sums:0.25\n",
        "train.log",
    )
    (row,) = run_rows(scene.snapshot())
    assert row.best_eval == "…ome/long/sums 0.2500"
