#!/usr/bin/env bash
# Usage: check.sh [--shared | --fetched] [PROGRAM.cpp]...
# Builds and runs the manual's programs, and those given, outside the checkout: on the installed
# tree, on that of the preset `shared`, or on a tare that the project fetches and builds itself.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$root/tests/package/CMakeLists.txt" "$work"
preset=default build=$root/build way=installed
case ${1:-} in
  --shared) preset=shared build=$root/build-shared && shift ;;
  --fetched) way=fetched && shift ;;
esac
readme=$build/tests/docs/doc_README_1.cpp

# Usage: consume WAY TARGET PROGRAMS [CMAKE_FLAG]...
consume() {
  echo "a project that links $2, $1"
  local out=$work/$1-${2#tare::}
  {
    cmake -S "$work" -B "$out" -G Ninja -DWAY="$1" -DLINK="$2" -DPROGRAMS="$3" "${@:4}" \
      -DTARE_SOURCE="$root" -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
      -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON &&
      cmake --build "$out" --parallel "$(getconf _NPROCESSORS_ONLN)" &&
      ctest --test-dir "$out" --output-on-failure --no-tests=error
  } >"$work/log" 2>&1 || { cat "$work/log" && return 1; }
}

# Usage: link_by_pkg_config PACKAGE PROGRAM
link_by_pkg_config() {
  echo "a program that links $1, by pkg-config"
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs "$1")
  c++ -std=c++20 "$2" "${flags[@]}" -o "$work/plain"
  (cd "$work" && LD_LIBRARY_PATH=$work/prefix/lib ./plain)
}

"$root/dev" package --preset $preset 2>"$work/log" || { cat "$work/log" && exit 1; }
if [[ $way == fetched ]]; then # this also covers a build without oneDNN, OpenMP or SIMD
  consume fetched tare::tare "$(printf '%s;' "$readme" "$@")" \
    -DTARE_ONEDNN=OFF -DTARE_OPENMP=OFF -DTARE_SIMD=OFF -DTARE_WERROR=ON
  exit
fi

mkdir "$work/prefix"
tar -xf "$build"/packages/tare-*.tar.gz -C "$work/prefix" --strip-components=1
"$work/prefix/bin/tare" --version
"$root/tests/package/complete.sh" "$work/prefix/bin/tare"

echo "the links of the installed manual"
grep -rEo --include='*.md' '\]\([A-Za-z0-9_./-]+[)#]' "$work/prefix/share/doc" |
  while IFS='(' read -r page link; do
    page=${page%:]}
    [[ -e ${page%/*}/${link%?} ]] || { echo "$page links to ${link%?}, which is not there" && exit 1; }
  done

consume installed tare::tare "$(printf '%s;' "$readme" "$@")" -DCMAKE_PREFIX_PATH="$work/prefix"
link_by_pkg_config tare "$readme"
for part in "kernels $root/tests/layers/bare_kernels.cpp" "onnx $build/tests/docs/doc_onnx_1.cpp" \
  "mpi $build/tests/docs/doc_distributed_1.cpp"; do
  read -r name program <<<"$part"
  consume installed "tare::$name" "$program" -DCMAKE_PREFIX_PATH="$work/prefix" -DCOMPONENTS="$name"
  link_by_pkg_config "tare-$name" "$program"
done
[[ $preset == default ]] || exit 0

# The build with the least: the kernels, on xsimd alone.
consume added tare::kernels "$root/tests/layers/bare_kernels.cpp" \
  -DTARE_KERNELS_ONLY=ON -DTARE_SIMD=OFF -DCMAKE_CXX_FLAGS=-fno-exceptions \
  -DCMAKE_DISABLE_FIND_PACKAGE_{xtensor,Eigen3,fmt,nlohmann_json,ZLIB}=ON
