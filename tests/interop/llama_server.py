"""The packaged llama-server, on a Unix socket of its own."""

import json
import socket
import subprocess
import tempfile
import time
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from interop import upstream


def post(address: str, path: str, request: object) -> Any:
    """None while the server is starting."""
    with socket.socket(socket.AF_UNIX) as link:
        if link.connect_ex(address) != 0:
            return None
        connection = HTTPConnection("localhost")
        connection.sock = link
        connection.request("POST", path, json.dumps(request))
        with connection.getresponse() as response:
            if response.status not in (HTTPStatus.OK, HTTPStatus.SERVICE_UNAVAILABLE):
                raise RuntimeError(f"llama-server answered {response.read()!r}")
            return json.load(response) if response.status == HTTPStatus.OK else None


def ask(model: Path, path: str, request: object, *options: str) -> Any:
    """Starts a server for this one request."""
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/server.sock"
        command = (upstream.ORACLES / "bin/llama-server", "-m", model, "--host", address, "--log-disable")
        with subprocess.Popen([*command, *options]) as server:
            try:
                while not (answer := post(address, path, request)):
                    if server.poll() is not None:
                        raise RuntimeError(f"llama-server could not load {model}")
                    time.sleep(0.05)
            finally:
                server.kill()
    return answer
