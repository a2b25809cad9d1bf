# The adapters' tests on the oldest runtimes that the extras allow. Needs the environment of all-tests.sh.
source "$(dirname "$0")/common.sh"

# The old versions go in front of that environment, whose pytest plugins belong to the new ones.
export PYTHONPATH=$OUT/floors PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
rm -rf "$PYTHONPATH"

# floor PACKAGE: the lowest version that pyproject.toml declares, as a pin.
floor() { grep -om1 "\"$1>=[0-9.]*" pyproject.toml | sed 's/^"//; s/>=/==/'; }

# oldest PACKAGE [pip's arguments]
oldest() {
    local pin
    pin=$(floor "$1")
    echo "---- $pin"
    .venv/bin/pip install --no-deps --no-compile --target "$PYTHONPATH" "$pin" "${@:2}"
}

run_tests() {
    .venv/bin/pytest -q -rs "$@" | tee "$OUT/floors.log"
    if grep -q ^SKIPPED "$OUT/floors.log"; then exit 1; fi
}

# llama-cpp-python takes minutes to build, so its floor is the version that all-tests.sh has tested.
grep -x "$(floor llama-cpp-python)" .ci/optional.txt

# This one goes first, because its converter needs a newer transformers than the floor.
oldest onnxruntime-genai
run_tests tests/runtimes/test_onnxruntime_genai.py

oldest mlx-lm
oldest transformers --requirement .ci/floors.txt
run_tests tests/runtimes/test_mlx_lm.py tests/runtimes/test_transformers_*.py
# These skip the architectures and tokenizers that the release lacks.
.venv/bin/pytest -q tests/runtimes/test_model_functions.py tests/text
