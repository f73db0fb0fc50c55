"""Small HTTP servers on loopback: a base for mocks, and a proxy that counts and breaks requests."""

import contextlib
import http.client
import itertools
import json
import os
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

CHUNK_BYTES = 1000


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))

    @property
    def is_listing(self) -> bool:
        return "list-type" in self.query or self.query.get("comp") == "list"


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    cut_at: int | None = None  # sends only this much of the body, and hangs up
    stall_s: float = 0  # before hanging up
    framing: str = "length"  # or "chunks", or "none": the body ends with the connection


def refusal(status: int, code: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode())


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def ranged(request: Request, body: bytes, headers: dict[str, str]) -> Reply:
    if "Range" not in request.headers:
        return Reply(200, body, headers)
    first, last = request.headers["Range"].removeprefix("bytes=").split("-")
    start, end = int(first), min(int(last or len(body)) + 1, len(body))
    if start >= len(body):
        return refusal(416, "InvalidRange")
    span = {"Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}
    return Reply(206, body[start:end], headers | span)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        self.send_response_only(reply.status)
        framing = {
            "length": {"Content-Length": str(len(reply.body))},
            "chunks": {"Transfer-Encoding": "chunked"},
            "none": {"Connection": "close"},
        }
        for name, value in (framing[reply.framing] | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if reply.framing == "chunks":
            for at in range(0, len(reply.body), CHUNK_BYTES):
                chunk = reply.body[at : at + CHUNK_BYTES]
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
            return
        self.wfile.write(reply.body[: reply.cut_at])
        if reply.cut_at is not None and reply.cut_at < len(reply.body):
            self.server.closing.wait(reply.stall_s)
            self.close_connection = True

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = serve


class Server(ThreadingHTTPServer):
    """Answers with a function, and keeps every request."""

    request_queue_size = 256

    def __init__(
        self, answer: Callable[[Request], Reply], tls: ssl.SSLContext | None = None, port: int = 0
    ):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.requests: list[Request] = []
        self.connections = 0
        self.closing = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def verify_request(self, *_: Any) -> bool:
        self.connections += 1
        return True

    def handle_error(self, *_: Any) -> None:
        with contextlib.suppress(OSError):  # clients hang up when they have seen enough
            raise

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    def counts(self) -> dict[str, int]:
        kinds = ["LIST" if request.is_listing else request.method for request in self.requests]
        return {kind: kinds.count(kind) for kind in set(kinds)}


class Proxy(Server):
    """Passes requests on unchanged, Host included, so that their signatures hold."""

    def __init__(self, upstream: str, delay_s: float = 0):
        super().__init__(self.forward)
        self.upstream, self.delay_s = upstream, delay_s
        self.local = threading.local()

    def forward(self, request: Request) -> Reply:
        time.sleep(self.delay_s)
        if not hasattr(self.local, "connection"):
            self.local.connection = http.client.HTTPConnection(self.upstream, timeout=30)
        connection = self.local.connection
        connection.request(request.method, request.target, request.body or None, request.headers)
        reply = connection.getresponse()
        dropped = ("transfer-encoding", "connection")
        headers = {k.title(): v for k, v in reply.getheaders() if k.lower() not in dropped}
        return Reply(reply.status, reply.read(), headers)


def make_faulty(server: Server, seed: int, refused: float, cut: float) -> list[str]:
    """Answers a share of requests with 503, and cuts a share of bodies. Lists what it did."""
    answer, dice, faults = server.answer, random.Random(seed), []

    def faulty(request: Request) -> Reply:
        if dice.random() < refused:
            faults.append("refused")
            return refusal(503, "SlowDown")
        reply = answer(request)
        if request.method == "GET" and reply.body and dice.random() < cut:
            faults.append("cut")
            reply.cut_at = dice.randrange(len(reply.body))
        return reply

    server.answer = faulty
    return faults


_port_counter = itertools.count()


def free_port() -> int:
    """One that no other test can take meanwhile: the system hands out only higher ports, and
    each of pytest's processes has a stretch of its own."""
    first = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for port in (first + next(_port_counter) % 500 for _ in range(500)):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"no port is free from {first} on")
