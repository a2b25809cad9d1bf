# Every job starts with this: strict mode, the repository's root, and the tools that setup.sh installs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

ROOT=$PWD
OUT=$ROOT/build/ci
export PATH=$OUT/tools/bin:$PATH OMP_NUM_THREADS=1 PIP_QUIET=2
export RUST_BACKTRACE=0 # llguidance would take a backtrace for each token that it refuses

# native TARGET [VARIABLE=VALUE...]: builds a program of tests/native.
native() { make --silent --jobs "$(nproc)" --directory tests/native "$@"; }

# sdist DIRECTORY: builds it there, in place of whatever the directory held.
sdist() {
    rm -rf "$1"
    python3 -m build -qq --sdist --outdir "$1"
}
