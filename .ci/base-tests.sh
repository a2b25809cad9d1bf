# The README's test command, in a fresh environment: NumPy, cffi and pytest alone.
source "$(dirname "$0")/common.sh"

rm -rf .venv
python3 -m venv .venv && .venv/bin/pip install -e ".[test]" && .venv/bin/pytest
