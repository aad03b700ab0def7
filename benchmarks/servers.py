"""Servers in processes of their own, on loopback, and clients that cost them little CPU."""

import asyncio
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

HOST = "127.0.0.1"
SERVE = sys.executable, "-c", "from sampan.cli.main import main; main()", "serve", "--port", "0"


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int
    said: list[str]  # Its standard error so far.

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def ask(
        self, path: str, body: Any = None, method: str = "", headers: Mapping[str, str] = {}
    ) -> tuple[int, Any]:
        """The status and the answer. A `body` goes as JSON, unless it is bytes or a stream."""
        is_raw = body is None or isinstance(body, bytes | Iterator)
        with closing(HTTPConnection(HOST, self.port, timeout=120)) as connection:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, path, body if is_raw else json.dumps(body), headers)
            response = connection.getresponse()
            is_json = response.getheader("content-type") == "application/json"
            return response.status, (json.loads if is_json else bytes.decode)(response.read())

    def resident(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) * 1024


@contextmanager
def started(*command: object, **options: Any) -> Iterator[Server]:
    """A program that says `ready on http://HOST:PORT`."""
    arguments, said = list(map(str, command)), []
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            for line in process.stderr:
                said.append(line)
                if ready := re.match(rf"ready on http://{HOST}:(\d+)", line):
                    break
            else:
                raise RuntimeError("".join(said))
            reader = threading.Thread(target=lambda: [*map(said.append, process.stderr)])
            reader.start()
            yield Server(process, int(ready[1]), said)
            process.terminate()
            reader.join(60)
        finally:
            process.kill()


class Load(NamedTuple):
    seconds: float
    latencies: list[float]
    failures: int


def load(
    server: Server, path: str, bodies: Sequence[bytes], clients: int, seconds: float = float("inf")
) -> Load:
    """Each client asks again once it is answered: for `seconds`, or else each body once."""
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n".encode()
    is_timed, latencies, statuses = seconds < float("inf"), [], []
    turns, start = iter(range(sys.maxsize if is_timed else len(bodies))), time.perf_counter()

    async def client() -> None:
        reader, writer = await asyncio.open_connection(HOST, server.port)
        for turn in turns:
            if (sent := time.perf_counter()) > start + seconds:
                break
            body = bodies[turn % len(bodies)]
            writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
            headers = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
            latencies.append(time.perf_counter() - sent)
            statuses.append(headers.split()[1])
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(together())
    return Load(time.perf_counter() - start, latencies, len(statuses) - statuses.count(b"200"))
