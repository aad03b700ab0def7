"""The key, the limits, the way out, and schemathesis against our own OpenAPI file."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import HOST
from sampan.serving import wire
from tests.serving.helpers import eventually, metric, ok, refused, serving
from tests.text.checkpoints import TEXTS, save_model

KEY = {"headers": {"Authorization": "Bearer sesame"}}


@pytest.fixture(scope="module")
def strict(tiny):
    limits = "--max-body", 1000, "--max-batch", 3, "--max-queue", 2
    with serving(tiny, *limits, env=os.environ | {"SAMPAN_API_KEY": "sesame"}) as running:
        yield running


def unfinished(server, stack, key=b"sesame"):
    """A request of which the last byte has yet to come."""
    connection = stack.enter_context(socket.create_connection((HOST, server.port)))
    head = b"POST /embed HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\n" % key
    connection.sendall(head + b'Content-Length: 15\r\n\r\n{"inputs": "a"')
    return connection


def test_the_key_guards_every_route_but_health(strict):
    described = ok(strict, "/openapi.json", **KEY)
    for path, methods in [*described["paths"].items(), ("/openapi.json", ["get"])]:
        for method, header in ((x, y) for x in methods for y in ("", "Bearer sesam", "é sesame")):
            status, _ = strict.ask(path, b"", method.upper(), {"Authorization": header})
            assert status == (200 if path == "/health" else 401)
    assert len(ok(strict, "/embed", {"inputs": [*"abc"]}, **KEY)) == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"inputs": "a" * 1000}, "413 The body has more than the limit of 1,000 bytes"),
        (iter([b" " * 600] * 2), "413 The body has more"),
        ({"inputs": [*"abcd"]}, "413 The request has 4 texts, but the limit is 3"),
        (b"[" * 900, "422 The JSON is nested 900 deep, but the limit is 8"),
    ],
)
def test_a_limit_names_itself(strict, body, message):
    assert refused(strict, "/embed", body, **KEY).startswith(message)


def test_a_full_queue_refuses_at_once_and_then_recovers(strict):
    with ExitStack() as stack:
        first, _ = (unfinished(strict, stack) for _ in range(2))
        eventually(lambda: "sampan_queue_length 2.0" in ok(strict, "/metrics", **KEY))
        assert "429 The queue is full" in refused(strict, "/embed", {"inputs": "a"}, **KEY)
        ok(strict, "/health")
        first.sendall(b"}")
        assert first.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: "sampan_queue_length 0.0" in ok(strict, "/metrics", **KEY))


def test_endless_headers_are_cut_off(strict):
    with socket.create_connection((HOST, strict.port), 30) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"X-Filler: " + b"a" * (1 << 16) + b"\r\n")
    ok(strict, "/health")


def test_callers_cannot_add_to_the_metrics_labels(strict):
    refused(strict, '/made"up', **KEY)
    families = text_string_to_metric_families(ok(strict, "/metrics", **KEY))
    routes = {x.labels.get("route") for family in families for x in family.samples}
    assert "other" in routes and not any("made" in route for route in routes - {None})


TEXT = st.text('[]{}"\\a')
NESTED = st.recursive(TEXT, lambda x: st.lists(x) | st.dictionaries(TEXT, x), max_leaves=20)


@given(NESTED)
def test_depth_is_that_of_the_value_whatever_its_texts_hold(value):
    def depth(x):
        inner = x.values() if isinstance(x, dict) else x
        return 0 if isinstance(x, str) else 1 + max(map(depth, inner), default=0)

    assert wire._depth(json.dumps(value).encode()) == depth(value)


def test_the_work_of_a_caller_who_hangs_up_is_dropped(tmp_path):
    wide = {"hidden_size": 384, "intermediate_size": 1536, "max_position_embeddings": 512}
    body = json.dumps({"inputs": ["a " * 400] * 2000}).encode()
    with serving(save_model(tmp_path, spread=0.02, **wide)) as server:
        with socket.create_connection((HOST, server.port)) as connection:
            head = b"POST /embed HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % len(body)
            connection.sendall(head + body)
            eventually(lambda: metric(server, "sampan_batch_tokens_count"))
        eventually(lambda: metric(server, 'sampan_requests_total{route="/embed",status="499"}'))
        ok(server, "/embed", {"inputs": "a"})
        tokens = metric(server, "sampan_batch_tokens_sum")
        ok(server, "/embed", {"inputs": "a"})
        assert metric(server, "sampan_batch_tokens_sum") == tokens + 3 < 400 * 2000


def test_sigterm_finishes_what_is_in_flight(tiny):
    with serving(tiny) as server, ExitStack() as stack, ThreadPoolExecutor(4) as callers:
        slow = unfinished(server, stack)
        body = {"inputs": TEXTS[2:3] * 2000}
        answers = [callers.submit(ok, server, "/embed", body) for _ in range(4)]
        done = 'sampan_requests_total{route="/embed",status="200"}'
        eventually(lambda: metric(server, done) + metric(server, "sampan_queue_length") == 5)
        server.process.send_signal(signal.SIGTERM)
        assert [len(answer.result()) for answer in answers] == [2000] * 4
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.5)
        slow.sendall(b"}")
        assert slow.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(30) == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--api-key", ""], "The API key is empty"),
        (["--version", "latest"], "an encoder has no use for --version"),
        (["--answer-tokens", 3], "head"),
    ],
)
def test_options_that_cannot_hold_stop_it(tiny, flags, message):
    with pytest.raises(RuntimeError, match=f"error: .*{message}"), serving(tiny, *flags):
        pass


def test_a_port_in_use_is_named(strict, tiny):
    with pytest.raises(RuntimeError, match=r"in use\. Change --host or --port"):
        ExitStack().enter_context(serving(tiny, "--port", strict.port))


@pytest.mark.parametrize("examples", [20, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["encoder", "clicks"])
def test_no_input_gives_a_500_or_an_answer_that_is_not_described(job, tmp_path, kind, examples):
    model = job
    if kind == "encoder":
        model = save_model(tmp_path / "m", "BertForSequenceClassification", num_labels=1)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance,negative_data_rejection"
    with serving(model) as server:
        command = (
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        )
        options = "--checks", checks, "--max-examples", str(examples), "--seed", "0"
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Traceback" not in "".join(server.said)
