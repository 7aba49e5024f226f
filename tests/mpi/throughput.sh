#!/usr/bin/env bash
# Usage: throughput.sh TARE [ROUNDS]
# The examples a second of two one-thread ranks over those of one, on the cnn with 64 for each rank.
# Each round runs every way in turn, so that they meet the same load on the machine.
set -euo pipefail
tare=$1
train=(train --data fashion-mnist --model cnn --threads 1 --steps 150 --json)
mpirun=(mpirun -n 2 --allow-run-as-root --mca pml ob1 --mca btl_tcp_if_include lo --mca btl)

log=$(mktemp)
trap 'rm -f "$log"' EXIT

# Progress and errors share a stream, so it is shown only if the run fails.
ms_per_step() {
  "$@" 2>"$log" | sed 's/.*"ms_per_step":\([0-9.]*\).*/\1/' && return
  cat "$log" >&2
  return 1
}

echo "one rank (ms), shared memory (ms, ratio), TCP (ms, ratio)"
for ((round = 0; round < ${2:-5}; ++round)); do
  one=$(ms_per_step "$tare" "${train[@]}" --batch-size 64)
  shared=$(ms_per_step "${mpirun[@]}" self,vader "$tare" "${train[@]}" --batch-size 128)
  tcp=$(ms_per_step "${mpirun[@]}" self,tcp "$tare" "${train[@]}" --batch-size 128)
  awk -v one="$one" -v shared="$shared" -v tcp="$tcp" 'BEGIN {
    printf "%.2f  %.2f %.2f  %.2f %.2f\n", one, shared, 2 * one / shared, tcp, 2 * one / tcp }'
done
