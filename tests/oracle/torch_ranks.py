"""One rank of a DistributedDataParallel job that fails for unused parameters. It prints the error and its notes.

Usage: python -m tests.oracle.torch_ranks RANK FILE
"""

import json
import sys

import torch
from torch import distributed, nn

from analyzer import Repository


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.gate, self.head, self.spare = (nn.Linear(4, 4) for _ in range(4))
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        return self.head(self.norm(self.encoder(x)) * self.gate(x).detach())


if __name__ == "__main__":
    distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=int(sys.argv[1]), world_size=2)
    model = nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    try:
        with Repository(":memory:") as repo, repo.trace("steps", model):
            for _ in range(2):
                model(torch.randn(3, 4)).square().mean().backward()
                optimizer.step()
    except RuntimeError as error:
        print(json.dumps([str(error), error.__notes__]))
