import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc" or not shutil.which("cc"), reason="needs glibc and a compiler")
def test_memory_checks_pass_with_the_allocator_watched(tmp_path):
    """An allocator can only be replaced as a process starts, so the checks run in their own."""
    allocator = tmp_path / "allocator.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "allocator.c", "-o", allocator], check=True)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "memory_checks.py"]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | {"LD_PRELOAD": str(allocator)}).returncode == 0
