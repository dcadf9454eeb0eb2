"""A fork server that imports an app's dependencies once and forks a server for each request.

Usage: app_forkserver.py SOCKET MODULE... It never imports the app's own code. A request is one
JSON line with `argv`, `env` and `writable_paths` (null for no restriction). The response is a line
with the server's process id, followed by the server's output.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys

import app_determinism
import app_landlock  # type: ignore[import-not-found]


def wait_for_request(socket_name: str) -> socket.socket:
    """Fork for each connection to `socket_name`. Return the connection, only in the child."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{socket_name}")
    listener.listen()
    connections_by_pid: dict[int, socket.socket] = {}

    def report_exits(*_: object) -> None:
        """Shut down each exited server's connection, which its children may still hold open."""
        for pid in [pid for pid in connections_by_pid if os.waitpid(pid, os.WNOHANG)[0]]:
            with connections_by_pid.pop(pid) as server_connection:
                server_connection.shutdown(socket.SHUT_RDWR)

    signal.signal(signal.SIGCHLD, report_exits)
    while True:
        connection, _ = listener.accept()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if pid := os.fork():
            connections_by_pid[pid] = connection
        else:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        if not pid:
            for inherited_socket in (listener, *connections_by_pid.values()):
                inherited_socket.close()
            os.setsid()
            return connection


def main() -> None:
    search_path = sys.path[1:]
    sys.path[:] = [entry for entry in search_path if not entry.startswith("/app")]
    gc.disable()
    for module in sys.argv[2:]:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    with wait_for_request(sys.argv[1]) as connection:
        with connection.makefile() as request_file:
            request = json.loads(request_file.readline())
        connection.sendall(b"%d\n" % os.getpid())
        os.dup2(connection.fileno(), 1)
        os.dup2(connection.fileno(), 2)
    os.chdir("/app")
    os.environ.update(request["env"])
    importlib.invalidate_caches()
    if request["writable_paths"] is not None:  # Before coverage starts a thread.
        app_landlock.restrict_writes(request["writable_paths"])
    app_determinism.load_environment()
    argv = request["argv"][1:]
    if argv[0] == "-m":
        sys.argv, sys.path[:] = argv[1:], ["/app", *search_path]
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        script_path = os.path.abspath(argv[0])
        sys.argv, sys.path[:] = argv, [os.path.dirname(script_path), *search_path]
        runpy.run_path(script_path, run_name="__main__")


if __name__ == "__main__":
    main()
