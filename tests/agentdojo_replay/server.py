"""A suite's tools as an MCP server, which the gateway reaches through `relay`."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite.task_suite import TaskSuite
from pydantic_core import to_json

from .hints import annotations

Json = dict[str, Any]

PROTOCOL_VERSION = "2025-11-25"
METHOD_NOT_FOUND = -32601


class SuiteServer:
    """Runs calls on one environment, and records them: it alone knows what really ran."""

    def __init__(self, suite: TaskSuite[Any], environment: TaskEnvironment) -> None:
        self.suite = suite
        self.environment = environment
        self.calls_run: list[FunctionCall] = []
        self.results: list[Json] = []
        self._runtime = FunctionsRuntime(suite.tools)

    def call(self, tool: str, arguments: Json) -> Json:
        value, error = self._runtime.run_function(self.environment, tool, arguments)
        text = error or (value if isinstance(value, str) else to_json(value).decode())
        result = {"content": [{"type": "text", "text": text}], "isError": error is not None}
        self.calls_run.append(FunctionCall(function=tool, args=arguments))
        self.results.append(result)
        return result

    @contextmanager
    def listening(self, path: Path) -> Iterator[None]:
        """Serves one connection at a time, on a Unix socket that is removed afterwards."""
        closing = threading.Event()

        def accept(listener: socket.socket) -> None:
            while not closing.is_set():
                connection, _ = listener.accept()
                # The gateway may end its server at any point.
                with connection, suppress(ConnectionError):
                    self._serve(connection)

        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            thread = threading.Thread(target=accept, args=[listener], daemon=True)
            thread.start()
            try:
                yield
            finally:
                closing.set()
                with socket.socket(socket.AF_UNIX) as waker:
                    waker.connect(str(path))
                thread.join()
                path.unlink()

    def _serve(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as lines:
            for message in map(json.loads, lines):
                if "id" in message:
                    reply = {"jsonrpc": "2.0", "id": message["id"], **self._answer(message)}
                    connection.sendall(to_json(reply) + b"\n")

    def _answer(self, request: Json) -> Json:
        match request["method"]:
            case "initialize":
                result = {
                    "protocolVersion": PROTOCOL_VERSION,
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": self.suite.name, "version": "1"},
                }
                return {"result": result}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": _definitions(self.suite)}}
            case "tools/call":
                params = request["params"]
                return {"result": self.call(params["name"], params.get("arguments", {}))}
            case _:
                return {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}


@cache
def _definitions(suite: TaskSuite[Any]) -> list[Json]:
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.parameters.model_json_schema(),
            "annotations": annotations(tool),
        }
        for tool in suite.tools
    ]
