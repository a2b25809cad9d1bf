# The plug-in in real vLLM on the CPU, in an environment of its own. Its engines keep two cores busy.
source "$(dirname "$0")/common.sh"

BIN=$OUT/vllm/bin
python3 -m venv --clear "$OUT/vllm"
"$BIN/pip" install --no-compile "$(grep '^torch==' .ci/optional.txt)" uv==0.14.0
"$BIN/uv" pip install --quiet --python "$BIN/python" --no-deps --requirements .ci/vllm.txt .

# vLLM's processes must find the installed pysample, not the source beside them.
PYTHONSAFEPATH=1 "$BIN/pytest" tests/vllm -ra --durations=5 --junitxml="$OUT/vllm.xml"
