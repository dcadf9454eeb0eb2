"""Archive creation, for files that must be sent to a workspace as text."""

import gzip
import io
import tarfile

from pd_gym.spec.serialization import FileTree


def create_tar_gz(files: FileTree, mode: int = 0o644) -> bytes:
    """Return a reproducible tar.gz of `files`, each with the permission bits `mode`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(content), mode
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), compresslevel=1, mtime=0)
