"""llama.cpp's flags inside scripts: each is read as its shell would pass it on, or the text is refused."""

import pytest
from test_from_llama_cpp import DEFAULTS, settings
from tiny_tokenizers import tiny_tokenizer

READ = [
    "llama-cli -m models/f#.gguf --temp 0.3 --top-k 6",
    "llama-cli -p 'a # b' --temp 0.3 --top-k 6 # --temp 2, isn't it",
    "--temp 0.3\n--top-k 6\n",
    "llama-cli -m <model.gguf> -p <prompt> --temp 0.3 --top-k 6",
    "llama-cli \\ \n  --temp 0.3 \\\t\r\n  --top-k 6",
    'cd ~/llama.cpp && make -j 8 && ./llama-cli -m "$MODEL" --temp 0.3 --top-k 6 2>&1 | tee -a log; ls -l',
    "nohup $HOME/bin/llama-server --port ${PORT:-80} -t $(nproc) --temp 0.3 --top-k 6 >log &\ncurl -s x",
    "docker run -l app -p 80:80 -e LLAMA_ARG_TOP_K=6 x/llama.cpp:server-cuda --temp 0.3",
    "#!/bin/sh\nset -eu\nexport LLAMA_ARG_TOP_K=6\npkill llama-server\necho at --temp 2\nexec llama-server --temp 0.3",
    "# On Windows: C:\\llama-cli.exe\nDAY=$(date +%Y%m%d)\nllama-cli --temp 0.3 --top-k 6",
    "if true; then llama-cli --temp 0.3 --top-k 6; else llama-cli -ngl 0 --top-k 6 --temp 0.3; fi",
    "llama-server.exe --models-dir E:\\gguf\\ --temp 0.3 --top-k 6",
    "llama-server --models-dir gguf\\ --temp 0.3 --top-k 6",
    'llama-server --cache-type-k "$KV" --main-gpu $GPU -sm $SPLIT --model-draft $SMALL --temp 0.3 --top-k 6',
    "llama-server \\\n  `# --temp 2 was too wild` \\\n  --temp 0.3 --top-k 6",
    "```bash\nllama-cli --temp 0.3 \\\n  --top-k 6\n```\n",
    'llama-server.exe --models-dir "E:\\my gguf\\" --temp 0.3 --top-k 6',
    "llama-cli.exe -m C:\\Users\\O'Neil\\a.gguf --temp 0.3 -f D'Arcy.txt --top-k 6",
    '@echo off\r\nREM llama-cli --temp 2\r\n:: it\'s -s 1\r\nllama-cli -m "%M%" ^\r\n --temp 0.3 --top-k 6\r\npause',
    'set "LLAMA_ARG_TOP_K=6"\nstart "" "%~dp0llama-server.exe" --temp 0.3 > log.txt 2>&1',
    "& 'C:\\Program Files\\llama-cli.exe' `\n  -m $model `\n  --temp 0.3 <# --temp 2 #> --top-k 6",
    "$env:LLAMA_ARG_TOP_K = \"6\"\n.\\llama-server.exe -p 'it''s --temp 2' --temp 0.3; Write-Host \"done\"",
    ".\\llama-cli --temp 0.3 --top-k 6 # --temp 2",
]


@pytest.mark.parametrize("text", READ)
def test_flags_are_found(text):
    assert settings(text) == DEFAULTS | {"temperature": 0.3, "top_k": 6}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_script_as_bytes(encoding):
    assert settings("REM café\r\nllama-cli --top-k 6".encode(encoding)) == DEFAULTS | {"top_k": 6}


@pytest.mark.parametrize(
    "text",
    [
        r"""llama-cli --grammar 'root ::= "a" | "\\"' --samplers 'top_k;temp'""",
        r"""llama-cli --grammar "root ::= \"a\" | \"\\\\\"" --samplers top_k\;temp""",
        r"""llama-cli.exe --grammar "root ::= \"a\" | \"\\\\\"" --samplers top_k;temp""",
        r""".\llama-cli.exe --grammar "root ::= `"a`" | ""\\`"" --samplers 'top_k;temp'""",
        r"""-j {} --grammar "root ::= \"a\" | \"\\\\\"" --samplers top_k;temp""",
    ],
)
def test_each_shell_has_its_own_quoting(text):
    tokenizer = tiny_tokenizer("tokenizers")
    pytest.importorskip("llguidance")
    expected = settings({"grammar": r'root ::= "a" | "\\"', "samplers": "kt"}, tokenizer=tokenizer)
    assert settings(text, tokenizer=tokenizer) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("llama-cli --temp0.3", "Did you mean '--temp'"),
        ("llama-cli --top-k 5 --temp 1 --temp:0.3", "Did you mean '--temp'"),
        ("llama-cli -s42", "Did you mean '-s'"),
        ("llama-cli --mirostat2 0", "Did you mean '--mirostat'"),
        ("llama-cli -temp 0.3", "Did you mean '--temp'"),
        ("llama-cli -- temp 0.3", "Did you mean '--temp'"),
        ("llama-cli --temp 0 .3", "takes one value"),
        ("llama-cli --top-a 0.3", "keyword top_a="),
        ("llama-server --models-preset b.ini", "--models-preset.*opens no file"),
        ("LLAMA_ARG_MODELS_PRESET=b.ini llama-server", "--models-preset"),
        ("docker run --env-file .env x/llama.cpp:server", "--env-file"),
        ("llama-cli -jf schema.json", "-jf"),
        ("llama-cli --override-kv general.sampling.temp=float:0.3", "general.sampling"),
        ("llama-cli -m a.gguf\n  --temp 0.3", "does not continue"),
        ("llama-cli \\\n  # --top-k 1 \\\n  --temp 0.3", "does not continue"),
        ("llama-cli --temp 0.3\nllama-cli --temp 0.4", "more than once"),
        ("llama-cli -p 'a' --samplers top_k;temperature", "in quotes"),
        ("llama-cli --temp $T", r"value of --temp, '\$T'"),
        ('llama-cli --dry-sequence-breaker "$(cat a)"', "only a shell knows"),
        ("llama-cli --jinja $FLAGS", "may hold sampling flags"),
        ("llama-cli --no-mmproj $FLAGS", "may hold sampling flags"),
        ("llama-cli --cpu-moe $FLAGS", "may hold sampling flags"),
        ("llama-server.exe --alias #1 --temp 0.3", "needs a value"),
        ("llama-cli -p #winning --temp 0.3", "needs a value"),
        ("llama-cli $(cat ./flags)", "may hold sampling flags"),
        ("llama-cli --top-$CUT 5", "may hold sampling flags"),
        ("llama-cli -p --temp 0.3", "-p needs a value"),
        ("echo $(llama-cli --temp 0.3)", "would not get --temp"),
        ("#!/bin/sh\nllama-cli < \\ --temp 0.3", "redirect"),
        ('llama-cli "$@"', "may hold sampling flags"),
        ("llama-cli.exe -m a %*", "may hold sampling flags"),
        ("& llama-cli.exe @flags", "may hold sampling flags"),
        ("FLAGS='--temp 0.3'\nllama-cli -m $FLAGS", "would not get --temp"),
        ("sh -c 'llama-cli --temp 0.3'", "would not get --temp"),
        ("sh -c 'llama-cli -s 3'", "would not get -s"),
        ("OUT=$(llama-cli --temp 0.3)", "would not get --temp"),
        ("#!/bin/sh\nllama-server --models-dir gguf\\ --temp 0.3", "would not get --temp"),
        ("LLAMA_ARG_TOP_K=6\nllama-server", "would not get LLAMA_ARG_TOP_K"),
        ("export LLAMA_ARG_TOP_K=6; unset LLAMA_ARG_TOP_K; llama-server", "would not get LLAMA_ARG_TOP_K"),
        ("Start-Process llama-cli.exe -ArgumentList '--temp', '0.3'", "--temp"),
        ("cat <<END\nllama-cli --temp 0.3\nEND", "not supported"),
        ("llama-cli > --temp 0.3", "redirect"),
        (["llama-cli", "--temp 0.3"], "would not get --temp"),
        ("llama-cli " * 20_000, "at most"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_flag_is_never_lost(source, message):
    with pytest.raises(ValueError, match=message):
        settings(source, strict=False)


def test_ignore_names_flags():
    text = "llama-cli --grammar-file a.gbnf --top-k 6 --temp $T"
    assert settings(text, ignore=["--grammar-file", "temp"]) == DEFAULTS | {"top_k": 6}
