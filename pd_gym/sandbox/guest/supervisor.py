"""Process 1 of every sandbox: runs commands, moves files and relays traffic for the host.

Its source arrives over the channel and is never on disk. As process 1 it receives no signal from
the sandbox, and as an undumpable process it cannot be traced or read. It has one thread, so a
full process table does not block it.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import json
import os
import resource
import select
import sys
import time

from pd_gym.sandbox.guest.commands import (
    CommandRelay,
    kill_session,
    reap_children,
    report_oom_kills,
    watchdog,
)
from pd_gym.sandbox.guest.cpu_usage import sample_cpu_usage
from pd_gym.sandbox.guest.files import put_files, read_file, scan_changes, write_file
from pd_gym.sandbox.guest.streams import (
    DATA,
    HEADER,
    OPEN,
    SocketRelay,
    handlers_by_fd,
    poller,
    read_exactly,
    relays_by_stream_id,
    send_response,
)


def handle_request(stream_id: int, payload: bytes) -> None:
    line, _, body = payload.partition(b"\n")
    request = json.loads(line)
    try:
        match request.pop("op"):
            case "connect":
                SocketRelay(stream_id, body, **request)
            case "run":
                CommandRelay(stream_id, body, **request)
            case "stop":
                kill_session(**request)
                send_response(stream_id, {})
            case "put":
                put_files(body, **request)
                send_response(stream_id, {})
            case "scan":
                send_response(stream_id, *scan_changes(**request))
            case "read":
                send_response(stream_id, {}, read_file(**request))
            case "write":
                write_file(request["path"], body)
                send_response(stream_id, {})
            case "cpu":
                seconds_by_pid, is_runnable = sample_cpu_usage()
                usage = {"seconds": sum(seconds_by_pid.values()), "is_runnable": is_runnable}
                send_response(stream_id, usage)
            case "ping":
                reap_children()
                send_response(stream_id, {"python": "{}.{}".format(*sys.version_info)})
    except (OSError, ValueError, RecursionError) as error:
        relays_by_stream_id.pop(stream_id, None)
        message = getattr(error, "strerror", None) or str(error)
        send_response(stream_id, {"error": message, "errno": getattr(error, "errno", None) or 0})


def handle_host_frame(events: int) -> None:
    frame_type, stream_id, size = HEADER.unpack(read_exactly(HEADER.size))
    payload = read_exactly(size)
    if frame_type == OPEN:
        handle_request(stream_id, payload)
    elif stream_id in relays_by_stream_id and frame_type == DATA:
        relays_by_stream_id[stream_id].write(payload)
    elif stream_id in relays_by_stream_id:
        relay = relays_by_stream_id.pop(stream_id)
        relay.detach_fd()
        if isinstance(relay, CommandRelay):
            kill_session(relay.pid)


def handle_child_exit(wakeup_read_fd: int) -> None:
    os.read(wakeup_read_fd, 4096)
    reap_children()


def main(max_processes: int, max_memory: int) -> None:
    if os.getpid() != 1 or ctypes.CDLL(None).prctl(4, 0, 0, 0, 0):  # PR_SET_DUMPABLE
        sys.exit("the supervisor must be an undumpable process 1")
    if max_processes:
        resource.setrlimit(resource.RLIMIT_NPROC, (max_processes, max_processes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NICE, (0, 0))
    watchdog.max_memory_bytes = max_memory
    wakeup_read_fd, wakeup_write_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.set_wakeup_fd(wakeup_write_fd, warn_on_full_buffer=False)
    handlers_by_fd.update(
        {0: handle_host_frame, wakeup_read_fd: lambda _: handle_child_exit(wakeup_read_fd)}
    )
    for fd in handlers_by_fd:
        poller.register(fd, select.EPOLLIN)
    next_check_time = 0.0
    while True:
        connecting_relays = [
            relay
            for relay in relays_by_stream_id.values()
            if isinstance(relay, SocketRelay) and relay.fd < 0
        ]
        for relay in connecting_relays:
            relay.connect_socket()
        for fd, events in poller.poll(0.004 if connecting_relays else 0.25):
            if fd in handlers_by_fd:
                handlers_by_fd[fd](events)
        if time.monotonic() >= next_check_time:
            watchdog.enforce_limits()
            report_oom_kills()
            next_check_time = time.monotonic() + 0.2
