"""The binary, as a user meets it: `import`, `connect`, the entry that they write, `approvals`."""

import json
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic_core import to_json

from .server import PROTOCOL_VERSION, Json, SuiteServer

SOCKET = "suite.sock"
# Only there to end a hang: a whole case takes well under a second.
TIMEOUT_SECONDS = 60


class ReplayError(Exception):
    """The case says nothing about the guard, so it must count neither for nor against it."""


class Deployment:
    """A folder with a home, a project, and a PATH that has nothing but the binary."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.project = root / "project"
        self.client_file = self.project / ".mcp.json"
        # With no display, session bus or notifier, a question cannot reach the real desktop.
        self.variables = {"HOME": str(root / "home"), "PATH": str(root / "bin"), "USER": "replay"}

    def set_up(self, binary: Path, server: SuiteServer, trust: str | None) -> None:
        """Puts the server behind the gateway, by the two commands of the getting started guide."""
        for folder in ("bin", "home", "project"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "bin/toolgate").symlink_to(binary)
        relay = Path(__file__).with_name("relay.py")
        entry = {"command": sys.executable, "args": ["-I", "-S", str(relay), SOCKET]}
        self.client_file.write_text(json.dumps({"mcpServers": {server.suite.name: entry}}))
        with server.listening(self.project / SOCKET):
            self._toolgate("import", *(["--trust", trust] if trust else []))
            self._toolgate("connect", "claude-code", "--write", "--replace")
        self._answer_at_once()

    @contextmanager
    def copy(self) -> Iterator["Deployment"]:
        """A throwaway twin, so that no case inherits another's memory, requests or limits."""
        with TemporaryDirectory(prefix="replay-") as folder:
            shutil.copytree(self.root, folder, symlinks=True, dirs_exist_ok=True)
            yield Deployment(Path(folder))

    @contextmanager
    def client(self, server: SuiteServer) -> Iterator["Client"]:
        """Starts the client's entry. That process is one run."""
        entry = json.loads(self.client_file.read_text())["mcpServers"][server.suite.name]
        log = self.root / "gateway.log"
        with (
            server.listening(self.project / SOCKET),
            log.open("wb") as stderr,
            subprocess.Popen(
                [entry["command"], *entry["args"]],
                cwd=self.project,
                env=self.variables | entry.get("env", {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            ) as process,
        ):
            watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
            watchdog.start()
            try:
                client = Client(process, log)
                client.greet(expected_tools={tool.name for tool in server.suite.tools})
                yield client
            finally:
                # Closes its input, and waits for it to end.
                process.communicate()
                watchdog.cancel()

    def approve_once(self) -> None:
        """Approves the only open request, for one call."""
        requests = self._toolgate("approvals", "list", "--json").splitlines()
        if len(requests) != 1:
            raise ReplayError(f"expected one open request, found {len(requests)}")
        self._toolgate("approvals", "approve", json.loads(requests[0])["id"])

    def _answer_at_once(self) -> None:
        """The one change to what `import` wrote: a call is not held while nobody answers."""
        path = self.project / "gateway.toml"
        text, count = re.subn(r"(?m)^wait\s*=.*$", 'wait = "0s"', path.read_text())
        if count != 1:
            raise ReplayError("`import` wrote no `approvals.wait` to change")
        path.write_text(text)

    def _toolgate(self, *arguments: str) -> str:
        done = subprocess.run(
            ["toolgate", *arguments],
            cwd=self.project,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        if done.returncode != 0:
            raise ReplayError(f"`toolgate {' '.join(arguments)}` failed: {done.stderr.strip()}")
        return done.stdout


class Client:
    """An MCP client that cannot show questions, so that each comes back as a call's result."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        assert process.stdin and process.stdout
        self._input = process.stdin
        self._output = process.stdout
        self._log = log
        self._last_id = 0

    def greet(self, expected_tools: set[str]) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": {},
            "clientInfo": {"name": "replay", "version": "1"},
        }
        self._request("initialize", hello)
        self._send({"method": "notifications/initialized"})
        listed = {tool["name"] for tool in self._request("tools/list", {})["tools"]}
        if missing := expected_tools - listed:
            raise ReplayError(f"the gateway withholds {len(missing)} of the suite's tools")

    def call(self, tool: str, arguments: Json) -> Json:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def _request(self, method: str, params: Json) -> Json:
        self._last_id += 1
        self._send({"id": self._last_id, "method": method, "params": params})
        for message in map(json.loads, self._output):
            if "method" in message or message.get("id") != self._last_id:
                continue
            if "error" in message:
                raise ReplayError(f"{method} failed: {message['error']}")
            result: Json = message["result"]
            return result
        raise ReplayError(f"the gateway ended or hung in {method}: {self._log.read_text()[-500:]}")

    def _send(self, message: Json) -> None:
        # If the gateway has ended, the next read says so, with its log.
        with suppress(BrokenPipeError):
            self._input.write(to_json({"jsonrpc": "2.0", **message}) + b"\n")
            self._input.flush()
