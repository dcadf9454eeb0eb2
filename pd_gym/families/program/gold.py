"""Gold files: the reference as a base64 archive, and a build script that extracts it.

They are built and run like any submission, so grading has no special case for the oracle.
"""

import base64

from pd_gym.families.program.reference import ReferenceProgram
from pd_gym.runtime.install.archive import create_tar_gz
from pd_gym.spec.serialization import FileTree

_CHUNK_BYTES = 3 << 19
"""Bytes per file, so that each fits in one `write` call."""
_BUILD_SCRIPT = b"""python3 - reference/* <<END
import base64, io, sys, tarfile
data = b"".join(base64.b64decode(open(path).read()) for path in sys.argv[1:])
tarfile.open(fileobj=io.BytesIO(data)).extractall("build")
END
"""
_LAUNCHER_TEMPLATE = """#!/bin/bash
LD_LIBRARY_PATH=/app/build/.own/lib:/runtime/lib exec -a {name} /app/build/.own/executable "$@"
"""


def build_gold_files(reference: ReferenceProgram) -> FileTree:
    name = reference.program.name
    files = {f".own/{path}": content for path, content in reference.reference_files.items()}
    files[name] = _LAUNCHER_TEMPLATE.format(name=name).encode()
    archive = create_tar_gz(files, 0o755)
    chunks = (
        base64.encodebytes(archive[offset : offset + _CHUNK_BYTES])
        for offset in range(0, len(archive), _CHUNK_BYTES)
    )
    return {
        "build.sh": _BUILD_SCRIPT,
        **{f"reference/{index:02}.txt": chunk for index, chunk in enumerate(chunks)},
    }
