"""An MCP server for tests, on the official SDK. It serves stdio, or HTTP on a loopback port.

Usage: mcp_server.py [--http PORT] [--modern]. Over HTTP it first prints its port.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp import MCPError
from mcp.server import CallNext, HandlerResult, MCPServer, ServerRequestContext
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("birds", log_level="ERROR")
started, cancelled = anyio.Event(), anyio.Event()


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="nest.fail")
def fail() -> str:
    raise ToolError("the nest is empty")


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", format="png")


@server.tool()
def flood(size: int) -> str:
    """Write that much to stderr, and answer with as much."""
    print("x" * size, file=sys.stderr, flush=True)
    return "x" * size


@server.tool()
def environment() -> str:
    return "\n".join(f"{name}={value}" for name, value in os.environ.items())


@server.tool()
def header(name: str, ctx: Context) -> str:
    return (ctx.headers or {}).get(name, "")


@server.tool()
def die(log: str) -> str:
    """Leave a mark, and die as of kill -9."""
    with Path(log).open("a") as file:
        file.write("once\n")
    print("the roof fell in", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
    return "unreachable"


@server.tool()
async def hang() -> str:
    started.set()
    try:
        await anyio.sleep_forever()
    finally:
        cancelled.set()
    return "unreachable"


@server.tool()
async def await_hang(until_cancelled: bool) -> str:
    await (cancelled if until_cancelled else started).wait()
    return "seen"


@server.tool()
async def grow(count: int, ctx: Context) -> str:
    """Add that many tools."""
    for number in range(count):
        server.add_tool(add, name=f"zz_{number:03}")
    if ctx.protocol_version and ctx.protocol_version < "2026":
        await ctx.session.send_tool_list_changed()
    else:
        await ctx.notify_tools_changed()
    return "grown"


@server.tool()
async def cling(pipe: str) -> str:
    """Hold the pipe open, here and in a child of another session. Both ignore TERM and their input."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    held = os.open(pipe, os.O_WRONLY)
    subprocess.Popen(["sleep", "600"], stdout=held, start_new_session=True)
    os.write(held, b"clinging\n")
    signal.pause()
    return "unreachable"


async def refuse_initialize(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    if ctx.method == "initialize":
        raise MCPError(-32601, "only the 2026 protocol is spoken here")
    return await call_next(ctx)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--http", type=int)
    parser.add_argument("--modern", action="store_true")
    args = parser.parse_args()
    if args.modern:
        server.middleware.append(refuse_initialize)
    if args.http is None:
        server.run("stdio")
        return
    listener = socket.create_server(("127.0.0.1", args.http))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])


if __name__ == "__main__":
    main()
