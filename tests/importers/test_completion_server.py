import json
import runpy
from pathlib import Path

import pytest


@pytest.mark.model
def test_the_example_serves_choices_a_schema_and_an_error(capsys):
    for module in ("torch", "transformers", "llguidance"):
        pytest.importorskip(module)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "completion_server.py"), run_name="__main__")
    (_, free), (_, structured), (status, refused) = map(json.loads, capsys.readouterr().out.splitlines())

    texts = {choice["text"] for choice in free["choices"]}
    assert len(texts) == 3
    assert not set("".join(texts)) & set(".,")
    assert "stop" in [choice["finish_reason"] for choice in free["choices"]]
    assert json.loads(structured["choices"][0]["text"]).keys() == {"city", "is_capital"}
    assert status == 400
    assert "Did you mean 'temperature'" in refused["error"]["message"]
