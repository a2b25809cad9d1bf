# Adds every optional package to the environment of base-tests.sh. Then types are checked, and no test may be skipped.
source "$(dirname "$0")/common.sh"

# Torch goes first, or another package's requirement would choose its build.
.venv/bin/pip install --constraint .ci/optional.txt torch
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) .venv/bin/pip install -r .ci/optional.txt

.venv/bin/mypy
.venv/bin/pytest -ra --durations=5 --junitxml="$OUT/all-tests.xml"
if grep -q '<skipped type="pytest.skip"\|<skipped message="collection skipped"' "$OUT/all-tests.xml"; then
    echo "Tests were skipped. Add what they need to .ci/optional.txt." >&2
    exit 1
fi
