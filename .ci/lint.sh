# Style. The C compilers' warnings are errors in same-bits.sh, and mypy runs in all-tests.sh.
source "$(dirname "$0")/common.sh"

ruff check
ruff format --check
find csrc tests -name '*.[ch]' -exec clang-format --dry-run --Werror {} +
