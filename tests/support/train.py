"""A small, real data-parallel job for torchrun. It trains until its host is switched off.

A rank commits the fault that a file `fault.RANK` in its working folder names.
"""

import argparse
import ctypes
import itertools
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 5000


def fetch_batch(rank):
    order = Path(f"fault.{rank}")
    fault = order.read_text() if order.exists() else ""
    if fault == "exception":
        raise KeyError("labels")
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "slow":
        decode_images()
    if fault == "sleep":
        time.sleep(3600)
    return torch.randn(512, 16) * (float("nan") if fault == "nan" else 1)


def decode_images():
    time.sleep(2)


def save_checkpoint(seconds):
    end = time.monotonic() + seconds
    with open("checkpoint.bin", "wb", buffering=0) as file:
        for block in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            os.pwrite(file.fileno(), bytes(1 << 18), block % 8 << 18)
            time.sleep(0.2)


def main(options):
    if options.buffered:
        sys.stdout = open(1, "w", buffering=512, closefd=False)  # noqa: SIM115
        sys.stdout.reconfigure(write_through=True)
    dist.init_process_group("gloo")
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    torch.manual_seed(rank)
    model = torch.nn.Linear(16, 1)
    for step in range(1, STEPS + 1):
        inputs = fetch_batch(rank)
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                dist.all_reduce(weights.grad)
                weights -= 1e-4 * weights.grad
        model.zero_grad()
        if rank == last:
            print(f"step {step}/{STEPS} | loss {loss.item():.4f} | lr 1e-4")
        if rank == 0 and step == options.checkpoint_at:
            save_checkpoint(seconds=26)
        time.sleep(options.pause)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--buffered", action="store_true")
    parser.add_argument("--checkpoint-at", type=int)
    parser.add_argument("--pause", type=float, default=0.2)
    main(parser.parse_args())
