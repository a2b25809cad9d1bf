"""Records the tokens that real llama.cpp draws for llama_cpp_cases.py.

    python tests/importers/record_llama_cpp.py LLAMA_CPP_SOURCE

It needs a C++ compiler, gguf and llama-cpp-python. The argument is vendor/llama.cpp in the source archive of the
installed llama-cpp-python, whose libraries hold everything but the server's request parser.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

import llama_cpp_cases as cases  # noqa: E402
from tiny_gguf import write_tiny_gguf  # noqa: E402

INSTALLED = distribution("llama-cpp-python")


def build(source, program):
    libraries = INSTALLED.locate_file("lib")
    includes = ("include", "common", "ggml/include", "vendor", "tools/server", "tools/mtmd")
    subprocess.run(
        [
            *("c++", "-std=c++17", "-o", program, HERE / "record_llama_cpp.cpp"),
            source / "tools/server/server-schema.cpp",
            *(f"-I{source / folder}" for folder in includes),
            # The rest of the server is not linked, and only code that is never called here refers to it.
            *("-ffunction-sections", "-Wl,--gc-sections"),
            *(f"-L{libraries}", f"-Wl,--disable-new-dtags,-rpath,{libraries}"),
            *("-lllama-common", "-lllama", "-lggml", "-lggml-base"),
        ],
        check=True,
    )


def record(folder, source, stored=({}, [])):
    model = write_tiny_gguf(folder / "model.gguf", cases.storing(*stored))
    source = cases.seeded(source)
    request, flags = ({}, shlex.split(source)) if isinstance(source, str) else (source, [])
    own = [folder / "record", folder / "table", str(cases.PROMPT), str(cases.STEPS), json.dumps(request)]
    return subprocess.check_output([*own, "-m", model, "-t", "1", "-lv", "1", *flags], text=True).strip()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build(Path(sys.argv[1]), folder / "record")
        cases.logits_table().tofile(folder / "table")
        tokens = {name: record(folder, source) for name, source in (cases.PLAIN | cases.WITH_TEXT).items()}
        tokens |= {name: record(folder, {}, stored) for name, stored in cases.STORED.items()}
    recording = {"llama-cpp-python": INSTALLED.version, "tokens": tokens}
    cases.RECORDING.write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    main()
