# Builds and audits what would be published, and uses it away from the checkout.
# Arguments are further Pythons to test it on.
source "$(dirname "$0")/common.sh"

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

for platform in linux macos windows; do cibuildwheel --platform $platform --print-build-identifiers | xargs; done

sdist "$OUT/dist"
SDIST=$(echo "$OUT"/dist/*.tar.gz)
pip wheel --no-deps --no-cache-dir --wheel-dir "$WORK" "$SDIST"
auditwheel repair --wheel-dir "$OUT/dist" "$WORK"/*-cp311-abi3-*.whl
WHEEL=$(echo "$OUT"/dist/*manylinux*.whl)
abi3audit --strict --summary "$WHEEL"
twine check --strict "$SDIST" "$WHEEL"

# The sdist's own tests, with no source beside them that could hide the installed package.
tar -xf "$SDIST" -C "$WORK" --strip-components=1
rm -r "$WORK"/pysample "$WORK"/*.egg-info
cd "$WORK"

# install PYTHON [pip's arguments]: in a fresh environment, where the main job must then run.
install() {
    echo "---- $*"
    "$1" -m venv --clear venv
    venv/bin/pip install "${@:2}"
    venv/bin/python -c '
import numpy, cffi, pysample, sys
token = pysample.SamplerChain(top_k=2, top_p=0.9, temperature=0.8, seed=1).sample([0, 9, 1, 2])
assert token == 1 and "site-packages" in pysample.__file__
print(sys.version, "numpy", numpy.__version__, "cffi", cffi.__version__, pysample.isa())'
    venv/bin/pysample --help >/dev/null
}
run_tests() { venv/bin/pip install pytest && venv/bin/pytest -q; }

install python3 "$SDIST"
install python3 "git+file://$ROOT"

OLDEST=$(python3 -c '
import tomllib
print(*(d.replace(">=", "==") for d in tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]))')
# shellcheck disable=SC2086
install python3 "$WHEEL" $OLDEST
run_tests

for python in "$@"; do
    # Free-threaded Python has no stable ABI, so it builds its own wheel.
    if "$python" -VV | grep -q free-threading; then install "$python" "$SDIST"; else install "$python" "$WHEEL"; fi
    run_tests
done
