import subprocess
import sys

import pytest

from tests.support.program import snapshot_of

pytestmark = pytest.mark.cluster

TRAIN = """
import argparse, contextlib, torch
from torch import nn

for name, dropout in ("baseline", 0.0), ("again", 0.0), ("changed", 0.5):
    with open(f"{name}.log", "w") as log, contextlib.redirect_stdout(log):
        print(argparse.Namespace(dropout=dropout, lr=0.01, output_dir=f"/out/{name}"))
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(dropout), nn.Linear(32, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step, batch in enumerate(torch.randn(100, 32, 8), 1):
            loss = nn.functional.mse_loss(model(batch), batch.sum(1, keepdim=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step}/100 loss {loss.item():.6f}")
"""


def test_a_real_model_matches_itself_until_its_dropout_changes(tmp_path):
    subprocess.run([sys.executable, "-c", TRAIN], cwd=tmp_path, check=True)
    judge = "--compare", "baseline.log", "--tolerance", "2%"
    (again,) = snapshot_of("again.log", *judge, cwd=tmp_path)["runs"]
    (changed,) = snapshot_of("changed.log", *judge, cwd=tmp_path)["runs"]
    assert (again["comparison"]["verdict"], again["comparison"]["differences"]) == ("pass", [])
    assert changed["comparison"]["verdict"] == "fail"
    assert changed["comparison"]["differences"] == [
        {"name": "dropout", "value": "0.5", "baseline": "0.0"}
    ]
    assert "misaligned" in [finding["kind"] for finding in changed["findings"]]
