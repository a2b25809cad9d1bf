# Adds every optional package to the environment of base-tests.sh. Then types are checked, and no test may be skipped.
source "$(dirname "$0")/common.sh"

# Torch goes first, or another package's requirement would choose its build.
.venv/bin/pip install "$(grep ^torch== .ci/optional.txt)"
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) .venv/bin/pip install -r .ci/optional.txt

.venv/bin/mypy
# Debian has no PowerShell. That test runs wherever a developer has `pwsh`, and tests/gpu wherever there is a GPU.
.venv/bin/pytest -ra --durations=5 --ignore tests/gpu \
    --deselect tests/importers/test_shells.py::test_powershell_words_are_those_of_the_real_one \
    --junitxml="$OUT/all-tests.xml"
if grep -q '<skipped type="pytest.skip"\|<skipped message="collection skipped"' "$OUT/all-tests.xml"; then
    echo "Tests were skipped. Add what they need to .ci/optional.txt." >&2
    exit 1
fi

# fuzz HARNESS RUNS
fuzz() { .venv/bin/python "tests/fuzz/$1.py" -seed=1 -runs="$2" -artifact_prefix="$OUT/" 2>&1 | grep -v '^#\|^"\|^INFO' | tail -n 20; }
fuzz command_line 20000
fuzz gbnf 1500
