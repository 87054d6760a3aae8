import subprocess
import sys

from tests.server.support import SPEC, frames
from tests.servers import serve_in_thread

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]


def test_the_example_requests_work_on_this_very_server(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    for path in ("/v1/questions", "/v1/frames", "/v1/predictions"):
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert server.http.post(path, json=example).is_success
    path = "/v1/questions/{name}"
    patch = paths[path]["patch"]
    [name] = patch["parameters"][0]["schema"]["examples"]
    for example in patch["requestBody"]["content"]["application/json"]["examples"].values():
        assert server.http.patch(path.format(name=name), json=example["value"]).is_success


def test_schemathesis_finds_no_fault(tmp_path):
    with serve_in_thread(SPEC, data=tmp_path / "data") as server:
        server.http.post("/v1/frames", json=frames(10))
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        options = ["--seed=1", "--max-examples=10", "--phases=examples,coverage,fuzzing"]
        result = subprocess.run(
            [*command, *options, f"--checks={','.join(CHECKS)}", "--no-color"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 17" in result.stdout
