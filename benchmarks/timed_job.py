"""A data-parallel job for torchrun that never rests, and prints when each step ended."""

import itertools
import time

import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    layers = (torch.nn.Linear(512, 512) for _ in range(4))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for step in itertools.count(1):
        inputs = torch.randn(256, 512)
        loss = (model(inputs) - inputs).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(
                f"step {step} | loss {loss.item():.4f} | clock {time.monotonic():.6f}", flush=True
            )


if __name__ == "__main__":
    main()
