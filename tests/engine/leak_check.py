"""The child processes, threads, file descriptors and temporary files of this process."""

import contextlib
import os
import tempfile
import threading

import psutil


def list_resources() -> dict[str, list[str]]:
    descriptors = []
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # The descriptor of this listing.
            descriptors.append(os.readlink(f"/proc/self/fd/{name}"))
    return {
        "processes": [child.name() for child in psutil.Process().children(recursive=True)],
        "threads": [thread.name for thread in threading.enumerate()],
        "descriptors": sorted(descriptors),
        "temporary files": os.listdir(tempfile.gettempdir()),
    }
