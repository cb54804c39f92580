"""Six layers of GPT-2, trained as a user would write it, with a slow DataLoader and a vocabulary of 50,257.

Usage: gpt.py eager|compiled. STEPS, WORKERS (the loader's) and VOCABULARY in the environment change it.
"""

import os
import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

BATCH = 8


class SlowTexts:
    def __len__(self) -> int:
        return BATCH * min(int(os.environ.get("STEPS", "20")), 100_000)

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.012)
        return torch.randint(50000, (512,))


def main() -> None:
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=6, vocab_size=int(os.environ.get("VOCABULARY", "50257")))).cuda()
    loader = torch.utils.data.DataLoader(SlowTexts(), BATCH, num_workers=int(os.environ.get("WORKERS", "2")))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    net = torch.compile(model, mode="reduce-overhead") if sys.argv[1] == "compiled" else model
    for batch in loader:
        tokens = batch.cuda()
        with torch.autocast("cuda", torch.bfloat16):
            loss = net(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        last_loss = loss.item()
        torch.cuda.synchronize()
    print(f"loss {last_loss:.3f} peak_bytes {torch.cuda.max_memory_allocated()}")


main()
