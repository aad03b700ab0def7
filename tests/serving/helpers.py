import time

from benchmarks.servers import SERVE, started


def serving(model, *flags, **options):
    return started(*SERVE, model, *flags, **options)


def ok(server, path, body=None, **options):
    status, answer = server.ask(path, body, **options)
    assert status == 200, answer
    return answer


def refused(server, path, body=None, **options):
    """The status, and then the message."""
    status, answer = server.ask(path, body, **options)
    return f"{status} {answer['error']['message'] if path.startswith('/v1/') else answer['error']}"


def metric(server, name):
    lines = (line.rpartition(" ") for line in ok(server, "/metrics").splitlines())
    return next((float(value) for key, _, value in lines if key == name), 0)


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
