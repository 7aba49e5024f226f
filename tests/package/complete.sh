#!/usr/bin/env bash
# Usage: complete.sh TARE
# Fails if the command was built without an optional library, since its tests are then left out too.
set -euo pipefail
linked=$(ldd "$1")
for library in libdnnl libgomp libcsv libonnx_proto libmpi; do
  [[ $linked == *$library.so* ]] || { echo "$1 was built without $library" >&2 && exit 1; }
done
