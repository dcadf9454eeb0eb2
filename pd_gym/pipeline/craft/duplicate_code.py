"""Detection of masked code in text that the agent can still read."""

from collections.abc import Iterable, Iterator

from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import FileCut

_CHUNK_SIZE_BYTES = 160
"""The length, without whitespace, of a chunk that must recur to count as a duplicate."""


def strip_whitespace(texts: Iterable[bytes]) -> bytes:
    return b"\0".join(text.translate(None, b" \t\r\n") for text in texts)


def find_duplicated_files(
    baseline: FileTree, cuts: Iterable[FileCut], text: bytes
) -> Iterator[str]:
    """Yield the file of each span with most chunks in `text`, a `strip_whitespace` result."""
    for cut in cuts:
        for span in cut.spans:
            code = strip_whitespace([baseline[cut.file][span.start : span.end]])
            chunks = [
                code[offset : offset + _CHUNK_SIZE_BYTES]
                for offset in range(0, len(code) - _CHUNK_SIZE_BYTES + 1, _CHUNK_SIZE_BYTES)
            ]
            sample_matches = any(chunk in text for chunk in chunks[:: max(len(chunks) // 3, 1)])
            if sample_matches and 2 * sum(chunk in text for chunk in chunks) > len(chunks):
                yield cut.file
