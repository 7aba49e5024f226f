#!/usr/bin/env bash
# Usage: old_cpu.sh TARE
# Runs the command on qemu's plain x86-64, where an instruction past SSE2 is a crash.
set -euo pipefail
command=$1
tare() { OMP_NUM_THREADS=1 qemu-x86_64 -cpu qemu64,-sse3 "$command" "$@"; }

if refusal=$(TARE_ISA=avx2 tare list 2>&1) || [[ $refusal != *"has: scalar sse2" ]]; then
  echo "avx2 should have been refused, but: $refusal" >&2
  exit 1
fi
tare check | tail -n 1
tare train --data spirals --model mlp --epochs 1 | tail -n 1
for dtype in f32 bf16; do
  tare train --data "$(dirname "$0")/../release/0.1.0/cnn" --model cnn --dtype $dtype --steps 1 | tail -n 1
done
