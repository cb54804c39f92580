"""A model server that is slow now and then, because it saves its whole log: serve.py SECONDS [append]."""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch

layers = [torch.nn.Linear(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(16)]
model, batch = torch.nn.Sequential(*layers), torch.randn(512, 8192, device="cuda", dtype=torch.bfloat16)
log: list[list[float]] = []


def save(path: Path) -> None:
    if "append" in sys.argv:
        with path.open("a") as file:
            file.write(json.dumps(log))
        log.clear()
    else:
        path.write_text(json.dumps(log))


with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    model(batch)
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        with torch.cuda.nvtx.range("step"):
            log.append(model(batch)[:100, 0].tolist())
            if len(log) % 100 == 0:
                save(Path(folder) / "log.json")
