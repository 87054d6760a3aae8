import subprocess
import sys

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.support import SPEC, frame, frames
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


def test_a_call_is_said_to_need_a_token_just_where_it_does():
    with serve_in_thread(SPEC, "secret") as server:
        for path, operations in server.http.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                reply = server.http.request(method, path, headers={"Authorization": ""})
                assert str(reply.status_code) in operation["responses"]
                assert (reply.status_code == 401) == bool(operation["security"])


@pytest.mark.parametrize(
    "phases", ["examples,fuzzing", pytest.param("coverage,stateful", marks=pytest.mark.slow)]
)
def test_schemathesis_finds_no_fault(tmp_path, phases):
    with serve_in_thread(SPEC, data=tmp_path / "data") as server:
        server.http.post("/v1/frames", json=frames(10))
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        options = ["--seed=1", "--max-examples=10", f"--phases={phases}"]
        result = subprocess.run(
            [*command, *options, f"--checks={','.join(CHECKS)}", "--no-color"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 28" in result.stdout


WORDS = st.sampled_from(["light", "ir", "forward", "greedy", "tiles", "each", "obs", "bias", "{i}"])
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.binary(max_size=5)
    | st.just(msgpack.ExtType(1, b""))
    | WORDS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(WORDS | st.binary(max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)
QUESTION_FIELDS = "name policy reward termination outcome horizon lambda features for_each alpha"


@pytest.mark.parametrize(
    ("method", "path", "valid", "fields"),
    [
        ("POST", "/v1/frames", frame(0), "obs action prob seq run time reset terminal"),
        ("POST", "/v1/predictions", {"obs": {}}, "obs action"),
        ("POST", "/v1/questions", SPEC["questions"][0], QUESTION_FIELDS),
        ("PATCH", "/v1/questions/wall", {}, "step_size alpha trace_limit anneal frozen restart"),
        ("PATCH", "/v1/questions", {"names": ["wall"]}, "names alpha frozen"),
        ("DELETE", "/v1/questions", {"names": []}, "names"),
    ],
    ids=["frame", "what-if", "question", "change", "changes", "removal"],
)
def test_no_msgpack_value_in_any_field_is_a_fault(tmp_path, method, path, valid, fields):
    """msgpack carries what JSON Schema cannot describe: bytes, NaN and extension types."""

    @settings(derandomize=True, database=None, deadline=None, max_examples=100)
    @given(field=st.sampled_from([*fields.split(), b"bytes"]), value=ANYTHING)
    def send(field, value):
        body = msgpack.packb(valid | {field: value})
        headers = {"Content-Type": "application/msgpack"}
        reply = server.http.request(method, path, content=body, headers=headers)
        assert reply.status_code < 500, reply.text

    with serve_in_thread(SPEC, data=tmp_path) as server:
        send()
        assert server.http.post("/v1/checkpoint").status_code == 200
