#!/usr/bin/env bash
# Shows that no install step is missing. In one bare Debian 12 root it runs the README's commands on
# the last commit, and builds a project that fetches tare by git. In a second it installs the .deb,
# and builds a project on that.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT

# Usage: inside ROOT <SCRIPT. The mounts are private, so they end with the script.
inside() {
  cat >"$work/$1/script"
  # shellcheck disable=SC2016
  unshare --mount bash -ec '
    mount -t proc proc "$1/proc"
    mount --rbind /dev "$1/dev"
    mount --rbind /sys "$1/sys"
    exec env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
      chroot "$1" bash -euxo pipefail /script' - "$work/$1" </dev/null
}

debootstrap --variant=minbase bookworm "$work/developer" >/dev/null
cp /etc/hosts "$work/developer/etc"
cp -a "$work/developer" "$work/user"
git -c safe.directory='*' clone --quiet --no-hardlinks "$checkout" "$work/developer/tare"

inside developer <<'END'
cd /tare
./dev demo 2>&1 | tee /demo.log
grep -q "^cnn " /demo.log # not the spirals, which it falls back on
tests/package/complete.sh build/tare
./dev test
./dev package
apt-get install -y -qq --no-install-recommends git >/dev/null
cmake -S tests/package -B /cloned -G Ninja -DWAY=cloned -DTARE_SOURCE=file:///tare \
  -DTARE_TAG="$(git rev-parse HEAD)" -DLINK=tare::tare -DPROGRAMS=/tare/build/tests/docs/doc_README_1.cpp
cmake --build /cloned --parallel "$(nproc)" >/dev/null
/cloned/doc_README_1
END

mkdir "$work/user/project"
cp "$work"/developer/tare/{build/packages/*.deb,build/tests/docs/doc_README_1.cpp,tests/package/CMakeLists.txt} \
  "$work/user/project"
inside user <<'END'
cd /project
apt-get update -qq
apt-get install -y -qq --no-install-recommends ./tare_*.deb >/dev/null
tare train --data spirals --model mlp --epochs 1
apt-get install -y -qq --no-install-recommends g++ cmake make pkgconf >/dev/null
cmake -S . -B build -DWAY=installed -DLINK=tare::tare -DPROGRAMS=doc_README_1.cpp
cmake --build build
build/doc_README_1
g++ -std=c++20 doc_README_1.cpp $(pkg-config --cflags --libs tare) -o plain
./plain
END
echo "fresh roots: passed"
