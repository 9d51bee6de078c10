"""A small, real data-parallel job for torchrun. It trains until its host is switched off."""

import time

import torch
import torch.distributed as dist

STEPS = 5000


def main():
    dist.init_process_group("gloo")
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    torch.manual_seed(rank)
    model = torch.nn.Linear(16, 1)
    for step in range(1, STEPS + 1):
        inputs = torch.randn(512, 16)
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                dist.all_reduce(weights.grad)
                weights -= 1e-4 * weights.grad
        model.zero_grad()
        if rank == last:
            print(f"step {step}/{STEPS} | loss {loss.item():.4f} | lr 1e-4", flush=True)
        time.sleep(0.2)


if __name__ == "__main__":
    main()
