# Installs the compilers, emulators and checkers. Needs root.
source "$(dirname "$0")/common.sh"

export DEBIAN_FRONTEND=noninteractive
apt-get -qq -o Acquire::Retries=3 update
apt-get -qq -o Acquire::Retries=3 install --no-install-recommends \
    build-essential ca-certificates git python3-dev python3-venv \
    clang libclang-rt-dev llvm \
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross libsimde-dev qemu-user

rm -rf "$OUT"
hash -r
python3 -m venv "$OUT/tools"
"$OUT/tools/bin/pip" install -r .ci/tools.txt
