"""distilgpt2's greedy tokens from the example against PyTorch's, and the speed of both.

Usage: gpt2.py EXAMPLE DOWNLOADS
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import DynamicCache, GPT2Config, GPT2LMHeadModel
from vision import downloaded

WEIGHTS_URL = "https://huggingface.co/distilbert/distilgpt2/resolve/main/model.safetensors"
WEIGHTS_SHA256 = "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b"
COUNT = 48

# Threads and a prompt. The last is longer than a tile of attention's keys.
RUNS = [
    (1, [464, 3139, 286, 4881, 318]),
    (2, [7454, 2402, 257, 640, 11, 612, 373, 257]),
    (2, [(i * i * 31 + i * 7) % 5000 + 256 for i in range(260)]),
]


def pytorch_model(weights):
    with torch.device("meta"):
        model = GPT2LMHeadModel(GPT2Config(n_layer=6))
    state = {k: v.clone() for k, v in load_file(weights).items() if not k.endswith(".attn.bias")}
    model.load_state_dict(state | {"lm_head.weight": state["transformer.wte.weight"]}, assign=True)
    return model.eval()


@torch.inference_mode()
def pytorch_tokens(model, prompt, count):
    """A bare loop, which is faster than `generate`."""
    start = time.perf_counter()
    ids, cache, tokens = torch.tensor([prompt]), DynamicCache(), []
    for _ in range(count):
        ids = model(ids, cache, use_cache=True, logits_to_keep=1).logits.argmax(-1)
        tokens.append(ids.item())
    return tokens, count / (time.perf_counter() - start)


def tare_tokens(example, weights, prompt, threads):
    command = [example, "generate", weights, ",".join(map(str, prompt)), str(COUNT)]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{example} failed:\n{done.stderr}")
    tokens, speed = done.stdout.splitlines()
    return list(map(int, tokens.split())), float(speed.split()[0])


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    example, downloads = (Path(word).resolve() for word in sys.argv[1:])
    weights = downloaded(WEIGHTS_URL, WEIGHTS_SHA256, downloads / "distilgpt2.safetensors")
    model = pytorch_model(weights)
    passed = []
    for threads, prompt in RUNS:
        torch.set_num_threads(threads)
        ours, our_speed = tare_tokens(example, weights, prompt, threads)
        pytorch_tokens(model, prompt[:4], 2)  # to warm up
        theirs, their_speed = pytorch_tokens(model, prompt, COUNT)
        passed.append(ours == theirs)
        print(
            f"{COUNT} tokens after {len(prompt):3}, threads={threads}: "
            f"tare {our_speed:5.1f} a second, PyTorch {their_speed:5.1f}",
            flush=True,
        )
        if not passed[-1]:
            print(f"FAILED: tare gives {ours}, but PyTorch {theirs}")
    print(f"gpt2: {passed.count(True)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
