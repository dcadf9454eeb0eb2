#!/usr/bin/env python3
"""`gym` lists the episode's tools. `gym TOOL [JSON | -]` calls one; `-` is standard input."""

import contextlib
import http.client
import json
import socket
import socketserver
import sys
import threading
from typing import Any

SERVER_ADDRESS = ("127.0.0.1", 8765)


def forward_connections(path: str) -> None:
    """Forward a loopback port to the Unix socket `path`, since MCP clients need a URL."""

    def copy_stream(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    class ForwardingHandler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as episode_socket:
                episode_socket.connect(path)
                threading.Thread(
                    target=copy_stream, args=(self.request, episode_socket), daemon=True
                ).start()
                copy_stream(episode_socket, self.request)

    socketserver.ThreadingTCPServer(SERVER_ADDRESS, ForwardingHandler).serve_forever()


def send_request(method: str, **params: object) -> Any:
    connection = http.client.HTTPConnection(*SERVER_ADDRESS)
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", "/mcp", body, headers)
    response = connection.getresponse().read().decode()
    with contextlib.suppress(ValueError, KeyError):
        return json.loads(response)["result"]
    sys.exit(f"gym: {response}")


def main(arguments: list[str]) -> None:
    match arguments:
        case ["--forward", path]:
            forward_connections(path)
        case [] | ["--help" | "-h"]:
            print(__doc__)
            for tool in send_request("tools/list")["tools"]:
                print(f"\n{tool['name']}: {tool['description']}\n{json.dumps(tool['inputSchema'])}")
        case [name] | [name, _]:
            text = arguments[1] if arguments[1:] else "{}"
            tool_arguments = json.loads(sys.stdin.read() if text == "-" else text)
            result = send_request("tools/call", name=name, arguments=tool_arguments)
            print(*(part["text"] for part in result["content"]), sep="\n")
            sys.exit(result.get("isError", False))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OSError, ValueError, RecursionError) as error:
        sys.exit(f"gym: {error}")
