#!/usr/bin/env bash
# Runs the fuzz targets one after another, and fails if any has a finding. Each corpus is kept in
# BUILD_DIR/fuzz, beside the logs and the inputs that failed.
set -euo pipefail

if [[ $# -lt 1 || ! ${2:-600} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 BUILD_DIR [SECONDS [TARGET...]]" >&2
  exit 2
fi
program=$1/tests/fuzz/tare_fuzz
work=$1/fuzz
seconds=${2:-600}
targets=("${@:3}")
[[ ${#targets[@]} -gt 0 ]] || targets=(safetensors npy idx csv onnx expression)

# Every input becomes a file, which is much faster in memory.
[[ -w /dev/shm ]] && export TMPDIR=/dev/shm
TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR
export ASAN_OPTIONS=${ASAN_OPTIONS:-quarantine_size_mb=32:malloc_context_size=5}
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}

status=0
for target in "${targets[@]}"; do
  export TARE_FUZZ_TARGET=$target
  corpus=$work/$target
  log=$work/$target.log
  mkdir -p "$corpus"
  TARE_FUZZ_SEEDS=$corpus "$program"

  flags=(-max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=64
    -len_control=100 -print_final_stats=1 -artifact_prefix="$work/$target-")
  dictionary=$(dirname "$0")/$target.dict
  [[ -f $dictionary ]] && flags+=(-dict="$dictionary")
  if "$program" "${flags[@]}" "$corpus" >"$log" 2>&1; then
    awk -v target="$target" '$2 == "DONE" {
      printf "%s: %s executions, %s edges covered, no finding\n", target, substr($1, 2), $4 }' "$log"
  else
    status=1
    grep -v '^#[0-9]' "$log" | tail -n 60 >&2
    echo "$target: a finding; to repeat it, run TARE_FUZZ_TARGET=$target $program FILE" >&2
  fi
done
exit "$status"
