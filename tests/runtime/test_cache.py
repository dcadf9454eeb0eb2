"""A corrupt cache entry is rebuilt, and an intact one is reused."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pd_gym import cache
from pd_gym.errors import UserError

ENTRY_NAME = "kind/entry"
CONTENT = b"0123456789"


class EntryBuilder:
    def __init__(self):
        self.call_count = 0

    def __call__(self, directory):
        self.call_count += 1
        (directory / "nested").mkdir()
        (directory / "nested/data").write_bytes(CONTENT)
        (directory / "link").symlink_to("missing")


@pytest.fixture
def builder(tmp_path, monkeypatch):
    monkeypatch.setenv("PD_GYM_CACHE", str(tmp_path))
    return EntryBuilder()


def overwrite_keeping_size_and_mtime(path):
    file_stat = path.stat()
    path.write_bytes(bytes(file_stat.st_size))
    os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))


CORRUPTIONS = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: path.write_bytes(b""),
    "overwritten": overwrite_keeping_size_and_mtime,
    "other_json": lambda path: path.write_text("{}"),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("relative_path", ["nested/data", ".checksums"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_file_is_rebuilt_once(builder, capsys, relative_path, corruption):
    directory = cache.ensure_entry(ENTRY_NAME, builder)
    cache.ensure_entry(ENTRY_NAME, builder)
    CORRUPTIONS[corruption](directory / relative_path)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: cache.ensure_entry(ENTRY_NAME, builder), range(4)))
    assert (directory / "nested/data").read_bytes() == CONTENT
    assert builder.call_count == 2
    assert f"{directory / relative_path} is missing or corrupt" in capsys.readouterr().err


def test_copied_cache_is_reused(builder, tmp_path, monkeypatch):
    directory = cache.ensure_entry(ENTRY_NAME, builder)
    shutil.copytree(directory, tmp_path / "copy" / ENTRY_NAME, symlinks=True)
    monkeypatch.setenv("PD_GYM_CACHE", str(tmp_path / "copy"))
    assert cache.ensure_entry(ENTRY_NAME, builder) == tmp_path / "copy" / ENTRY_NAME
    assert builder.call_count == 1


def test_read_entry_rebuilds_corruption_that_timestamps_hide(builder):
    def read_number(directory):
        return int((directory / "nested/data").read_bytes())

    directory = cache.ensure_entry(ENTRY_NAME, builder)
    overwrite_keeping_size_and_mtime(directory / "nested/data")
    os.utime(directory / ".checksums", (time.time() + 60,) * 2)
    assert cache.read_entry(ENTRY_NAME, builder, read_number) == int(CONTENT)
    assert builder.call_count == 2


def test_read_entry_propagates_reader_error_for_intact_entry(builder):
    with pytest.raises(FileNotFoundError):
        cache.read_entry(ENTRY_NAME, builder, lambda directory: (directory / "link").read_text())
    assert builder.call_count == 1


def test_unrepairable_entry_error_names_directory_and_remedy(builder):
    directory = cache.ensure_entry(ENTRY_NAME, builder)
    (directory / "nested/data").unlink()
    lock_path = directory.with_suffix(".lock")
    lock_path.unlink(missing_ok=True)
    lock_path.mkdir()  # Unlike a missing permission, this also stops root.
    with pytest.raises(UserError, match=f"{directory} is corrupt.*pd-gym app install"):
        cache.ensure_entry(ENTRY_NAME, builder)
