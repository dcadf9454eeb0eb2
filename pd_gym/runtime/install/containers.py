"""Recursive unpacking of archives and compressed data, recognized by content and not by name."""

import base64
import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Protocol

MAX_UNPACKED_BYTES = 256 << 20
MAX_NESTING_DEPTH = 10

_ZIP_TRAILER = b"PK\x05\x06"
_MAX_ZIP_TRAILER_BYTES = 22 + 0xFFFF
_TAR_MAGIC_OFFSET = 257
_GIT_PACK_PATTERN = re.compile(rb"(?:# v\d git bundle\n(?:[^\n]+\n)*\n)?PACK\0\0\0[\2\3]")
_GIT_OFFSET_DELTA, _GIT_REFERENCE_DELTA = 6, 7
_ZLIB_PREFIXES = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_BASE64_ARCHIVE_PATTERN = re.compile(rb"(?:H4sI|UEsDB|QlpoO|/Td6WF)[A-Za-z0-9+/=\r\n]+")
"""The base64 encoding of a gzip, zip, bzip2 or xz file."""
_STREAM_OPENERS: "dict[tuple[bytes, ...], Callable[[io.BytesIO], _Readable]]" = {
    (b"\x1f\x8b\x08",): lambda file: gzip.GzipFile(fileobj=file),
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.BZ2File,
    (b"\xfd7zXZ\0", b"\x5d\0\0\x80\0"): lzma.LZMAFile,
}
_UNSUPPORTED_FORMATS = {
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "RAR",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x04\x22\x4d\x18": "LZ4",
    b"LZIP\x01": "lzip",
    b"\x89LZO\0": "lzop",
    b"\x1f\x9d\x90": "compress",
    b"!<arch>\ndebian-binary": "Debian package",
    b"\xed\xab\xee\xdb": "RPM",
    b"MSCF\0\0\0\0": "CAB",
    b"hsqs": "SquashFS",
    b"HG10": "Mercurial bundle",
    b"HG20": "Mercurial bundle",
}


class UnpackError(Exception):
    """The content is an archive, but its members cannot be read."""


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class ContainerUnpacker:
    """An unpacker for one file. It enforces `MAX_UNPACKED_BYTES` over all nested members."""

    def __init__(self) -> None:
        self._remaining_bytes = MAX_UNPACKED_BYTES

    def iterate_members(self, content: bytes, depth: int = 0) -> Iterator[bytes]:
        """Yield every member of `content` at every depth, or nothing if it is no container."""
        try:
            for member in self._unpack_container(content):
                if depth >= MAX_NESTING_DEPTH:
                    raise UnpackError(f"it nests more than {MAX_NESTING_DEPTH} archives")
                yield member
                yield from self.iterate_members(member, depth + 1)
        except UnpackError:
            raise
        except Exception as error:  # Each decoder has its own exception types.
            raise UnpackError(f"it is corrupt or encrypted ({error})") from None

    def _unpack_container(self, content: bytes) -> Iterator[bytes]:
        for magic, format_name in _UNSUPPORTED_FORMATS.items():
            if content.startswith(magic):
                raise UnpackError(f"the {format_name} format is not supported")
        file = io.BytesIO(content)
        for prefixes, open_stream in _STREAM_OPENERS.items():
            if content.startswith(prefixes):
                yield self._read_member(open_stream(file))
                return
        if content.startswith(b"ustar", _TAR_MAGIC_OFFSET):
            with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar_file:
                for tar_entry in tar_file:
                    if tar_entry.isfile() and (member := tar_file.extractfile(tar_entry)):
                        yield self._read_member(member)
        elif match := _GIT_PACK_PATTERN.match(content):
            yield from self._unpack_git_pack(content, match.end())
        elif _is_zip(content):
            with zipfile.ZipFile(file) as zip_file:
                for zip_entry in zip_file.infolist():
                    yield self._read_member(zip_file.open(zip_entry))
        elif _BASE64_ARCHIVE_PATTERN.fullmatch(content):
            yield base64.b64decode(content)
        elif content.startswith(_ZLIB_PREFIXES):  # A loose git object, for example.
            try:
                yield self._inflate_stream(content, 0)[0]
            except zlib.error:  # Other data may start with the same two bytes.
                return

    def _unpack_git_pack(self, content: bytes, offset: int) -> Iterator[bytes]:
        """Yield each object. A delta is not resolved: the text that it inserts is literal."""
        object_count, offset = int.from_bytes(content[offset : offset + 4]), offset + 4
        hash_size = 32 if b"\n@object-format=sha256\n" in content[:offset] else 20
        for _ in range(object_count):
            object_type = content[offset] >> 4 & 7
            for _ in range(2 if object_type == _GIT_OFFSET_DELTA else 1):  # Skip the varints.
                while content[offset] & 0x80:
                    offset += 1
                offset += 1
            if object_type == _GIT_REFERENCE_DELTA:
                offset += hash_size
            data, offset = self._inflate_stream(content, offset)
            yield data

    def _inflate_stream(self, content: bytes, offset: int) -> tuple[bytes, int]:
        """Return the data of the zlib stream at `offset`, and the offset of its end."""
        decompressor, parts = zlib.decompressobj(), []
        while not decompressor.eof:
            if not (chunk := content[offset : offset + 4096]):
                raise zlib.error("truncated zlib stream")
            parts.append(self._count_bytes(decompressor.decompress(chunk)))
            offset += len(chunk)
        return b"".join(parts), offset - len(decompressor.unused_data)

    def _read_member(self, file: _Readable) -> bytes:
        return self._count_bytes(file.read(self._remaining_bytes + 1))

    def _count_bytes(self, data: bytes) -> bytes:
        self._remaining_bytes -= len(data)
        if self._remaining_bytes < 0:
            raise UnpackError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        return data


def _is_zip(content: bytes) -> bool:
    """Return whether `content` is a zip file, which may be truncated or follow other data."""
    return content.startswith(b"PK\3\4") or (
        _ZIP_TRAILER in content[-_MAX_ZIP_TRAILER_BYTES:]
        and b"PK\3\4" in content
        and zipfile.is_zipfile(io.BytesIO(content))
    )
