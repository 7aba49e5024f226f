#!/usr/bin/env bash
# Usage: simd_symbols.sh NM OBJECT...
# Fails if an AVX2 or AVX-512 object defines a function whose name does not mention its instruction
# set: the linker could hand that copy to code that must run on an older CPU.
set -euo pipefail
nm=$1
shift
status=0
for object in "$@"; do
  isa=avx2
  [[ $object == *_avx512.dir/* ]] && isa=avx512
  shared=$("$nm" --defined-only --extern-only "$object" |
    awk -v isa="$isa" '$2 ~ /^[TW]$/ && $3 !~ isa && $3 !~ /compiled_loops|__clang_call_terminate/ { print $3 }')
  if [[ -n $shared ]]; then
    printf '%s shares:\n%s\n' "$object" "$shared"
    status=1
  fi
done
exit $status
