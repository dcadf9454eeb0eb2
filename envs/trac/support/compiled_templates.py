"""Keeps compiled templates by their content, for all servers forked after this is imported.

They lie in a file with no name, so a sandbox never holds a template that it was not given.
"""

import contextlib
import io
import marshal
import os

from jinja2.bccache import Bucket, BytecodeCache

_LIMIT = 16 << 20
_FILE = os.memfd_create("templates")


class CompiledTemplates(BytecodeCache):
    def __init__(self) -> None:
        self._known: dict[str, bytes] = {}
        records = io.BytesIO(os.pread(_FILE, os.fstat(_FILE).st_size, 0))
        with contextlib.suppress(EOFError):
            while True:
                self._known.update([marshal.load(records)])

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self._known.get(bucket.key + bucket.checksum, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        if os.fstat(_FILE).st_size < _LIMIT:
            record = (bucket.key + bucket.checksum, bucket.bytecode_to_string())
            os.write(_FILE, marshal.dumps(record))
