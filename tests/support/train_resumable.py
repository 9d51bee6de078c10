"""A real data-parallel job that saves every 40 steps, and waits at a chosen step to be killed.

Its batches are not seeded, so a resume sees other data than the first launch did.
"""

import argparse
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 200


def main(options):
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.003)
    torch.seed()
    done = 0
    if options.resume:
        saved = torch.load(options.resume)
        done = saved["step"]
        if not options.wrong_weights:
            model.load_state_dict(saved["model"])
    for step in range(done + 1, STEPS + 1):
        inputs = torch.randn(256, 16)
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"step {step}/{STEPS} | loss {loss.item():.4f} | lr 3e-3", flush=True)
            if step % 40 == 0:
                torch.save({"step": step, "model": model.state_dict()}, f"step-{step}.pt")
        if step == options.wait_at:
            Path(f"pid.{dist.get_rank()}").write_text(str(os.getpid()))
            time.sleep(3600)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--resume")
    parser.add_argument("--wrong-weights", action="store_true")
    parser.add_argument("--wait-at", type=int)
    main(parser.parse_args())
