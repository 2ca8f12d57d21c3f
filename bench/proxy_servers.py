"""The servers of `proxy.py`: a scripted model for both coding CLIs, and a package index with TLS."""

import io
import json
import random
import ssl
import subprocess
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CHUNK = bytes(1 << 20)
PACKAGES = [f"package{number}" for number in range(20)]


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, kind: str, body: bytes, status: int = 200) -> None:
        head = f"HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n"
        self.wfile.write(f"{head}cache-control: max-age=600\r\n\r\n".encode() + body)


def claude_events(step: int | None) -> list[dict[str, Any]]:
    block: dict[str, Any] = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if step is not None:
        block = {"type": "tool_use", "id": f"toolu_{step}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": f"echo {step} > step"})}
    usage = {"input_tokens": 100, "output_tokens": 1}
    message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    stop = "end_turn" if step is None else "tool_use"
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]


def codex_events(step: int | None) -> list[dict[str, Any]]:
    item: dict[str, Any] = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "."}]}
    if step is not None:
        arguments = json.dumps({"cmd": f"echo {step} > step", "login": False})
        item = {"type": "function_call", "call_id": f"call_{step}", "name": "exec_command", "arguments": arguments}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    return [
        {"type": "response.created", "response": {"id": f"resp_{step}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{step}", "usage": usage}},
    ]


class Model(ThreadingHTTPServer):
    """Asks for `steps` commands, and then ends each turn."""

    def __init__(self, steps: int) -> None:
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.steps, self.given = steps, 0
        self.finished_at = 0.0
        self.finished = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_step(self) -> int | None:
        self.given += 1
        if self.given == self.steps + 1:
            self.finished_at = time.perf_counter()
            self.finished.set()
        return self.given if self.given <= self.steps else None


class ModelHandler(Quiet):
    server: Model

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if "count_tokens" in self.path:
            return self.answer("application/json", b"{}", 404)
        step = self.server.next_step() if b'"Bash"' in body or b'"exec_command"' in body else None
        events = codex_events(step) if "responses" in self.path else claude_events(step)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.answer("text/event-stream", text.encode())


def wheel(name: str) -> bytes:
    """Thirty small modules and a megabyte that does not compress, which is about a usual package."""
    archive, info = io.BytesIO(), f"{name}-1.dist-info"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        for number in range(30):
            files.writestr(f"{name}/m{number}.py", "".join(f"def f{n}(): return {n}\n" for n in range(50)))
        files.writestr(f"{name}/data", random.Random(name).randbytes(1 << 20))
        files.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        files.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr(f"{info}/RECORD", "")
    return archive.getvalue()


class Index(ThreadingHTTPServer):
    """Serves `PACKAGES`, and at `/mib/N` that many mebibytes."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), IndexHandler)
        self.wheels = {name: wheel(name) for name in PACKAGES}
        self.certificate, key = folder / "index.pem", folder / "index.key"
        names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        kind = ["-x509", "-newkey", "rsa:2048", "-nodes", "-addext", "basicConstraints=critical,CA:FALSE"]
        files = ["-keyout", str(key), "-out", str(self.certificate)]
        subprocess.run(["openssl", "req", *kind, *names, *files], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class IndexHandler(Quiet):
    server: Index

    def do_GET(self) -> None:
        _, kind, name, *_ = self.path.split("/")
        if kind == "mib":
            self.send_response(200)
            self.send_header("content-length", str(int(name) << 20))
            self.send_header("cache-control", "max-age=600")
            self.end_headers()
            for _ in range(int(name)):
                self.wfile.write(CHUNK)
        elif kind == "simple":
            self.answer("text/html", f"<a href='/files/{name}/{name}-1-py3-none-any.whl'>.</a>".encode())
        else:
            self.answer("application/zip", self.server.wheels[name])
