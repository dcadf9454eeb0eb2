"""Copies of an app's code are excluded or rejected by name, and other files are kept."""

import base64
import bz2
import gzip
import importlib.util
import io
import json
import lzma
import marshal
import subprocess
import zipfile

import pytest

from pd_gym.errors import UserError
from pd_gym.runtime.install import containers
from pd_gym.runtime.install.archive import create_tar_gz
from pd_gym.runtime.install.source import read_tree, write_tree
from pd_gym.runtime.install.source_copies import SourceCopyDetector
from pd_gym.spec.app import SourceConfig

LICENSE_HEADER = b"".join(b"# Clause %d of a widely used license.\n" % n for n in range(12))
SERVER = LICENSE_HEADER + b"".join(
    b"def compute_total_%d(items):\n    return sum(items) * %d\n" % (n, n) for n in range(15)
)
OLD_SERVER = SERVER[: len(SERVER) * 2 // 3].replace(b"    ", b"\t").replace(b"\n", b"\r\n")
SCRIPT = b"".join(b'document.write("paragraph %d");\n' % n for n in range(5))
PAGE = b"""<!doctype html><html lang="en">
<meta name="viewport" content="width=device-width">
<h1>The title of the page</h1>
<p>The first paragraph</p>
<p>The second paragraph</p>
"""
SOURCE = {"server.py": SERVER, "static/app.js": SCRIPT, "index.html": PAGE}
DATA = {"cities.csv": b"name,population\n" + b"A city with a long name,100000\n" * 9}
SOURCE_MAP = json.dumps({"version": 3, "sourcesContent": [None, SCRIPT.decode()]}).encode()
ZSTANDARD_FILE = b"\x28\xb5\x2f\xfd data"


def create_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def compile_module(source, path):
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(compile(source, path, "exec"))


def exclude_copies(files, **config):
    return SourceCopyDetector("shop", SOURCE | files, SourceConfig(**config)).exclude_copies()


TAR = gzip.decompress(create_tar_gz(SOURCE))
COPIES = {
    "release.zip": create_zip(SOURCE),
    "shop-1.0-py3-none-any.whl": create_zip({"shop/renamed.py": SERVER}),
    "shop.pyz": b"#!/usr/bin/env python\n" + create_zip(SOURCE),
    "release.tar": TAR,
    "release.tar.gz": gzip.compress(TAR),
    "release.tar.bz2": bz2.compress(TAR),
    "release.tar.xz": lzma.compress(TAR),
    "release-0.1.tgz": create_tar_gz({"server.py": OLD_SERVER}),
    "release.b64": base64.encodebytes(gzip.compress(TAR)),
    "logo.png": create_zip(SOURCE),
    "vendor.js": create_tar_gz(SOURCE),
    "nested.zip": create_zip({**DATA, "a": create_tar_gz({"b": create_zip(SOURCE)})}),
    "static/app.js.gz": gzip.compress(SCRIPT),
    "static/app.js.br": b"\x1b\x03",
    "static/app.js.zst": ZSTANDARD_FILE,
    "server.pyo": compile_module(SERVER, "/src/server.py"),
    "compiled.zip": create_zip({"a.pyc": compile_module(SERVER, "server.py")}),
    "map.json": SOURCE_MAP,
    "maps.zip": create_zip({"app.js.map": SOURCE_MAP}),
    "server.py.1": OLD_SERVER,
    "index.html.save": PAGE,
    "notes.txt": b"Notes\n" + SERVER,
    "server_old.py": SERVER,
    "static/app (1).js": SCRIPT,
    "backup/index.html": PAGE,
}
OTHER_FILES = {
    "data.zip": create_zip(DATA),
    "data.tar.gz": create_tar_gz({"nested.zip": create_zip(DATA)}),
    "library.whl": create_zip({"server.py": LICENSE_HEADER + b"import collections.abc\n"}),
    "manual.zip": create_zip({"index.html": b"\n".join(PAGE.split(b"\n")[:2])}),
    "library.zip": create_zip({"server.pyc": compile_module("def serve(): pass", "server.py")}),
    "email.txt": PAGE,
    "about.html": PAGE,
    "formula.txt": b"x^2 starts like a zlib stream",
    "copy.js": b"navigator.clipboard.writeText(location.href);\n",
}


@pytest.mark.parametrize("path", COPIES)
def test_copy_is_excluded_and_reported(path, capsys):
    assert exclude_copies({path: COPIES[path]}) == SOURCE
    assert f"excluding {path}," in capsys.readouterr().err


@pytest.mark.parametrize("path", OTHER_FILES)
def test_file_without_source_is_kept(path):
    files = {path: OTHER_FILES[path]}
    assert exclude_copies(files) == SOURCE | files


def test_archive_of_uneditable_code_is_kept():
    files = {"server.zip": create_zip({"server.py": SERVER})}
    assert exclude_copies(files, editable=("/static/",)) == SOURCE | files


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("data.bin", ZSTANDARD_FILE, "Zstandard format"),
        ("data.br", b"\x1b\x03", "Brotli format"),
        ("data.zip", create_zip({"inner": b"7z\xbc\xaf\x27\x1c"}), "7z format"),
        ("data.zip", create_zip(SOURCE)[:-40], "corrupt"),
        ("data.gz", gzip.compress(TAR)[:-40], "corrupt"),
        ("data.gz", gzip.compress(bytes(2 << 20)), "more than 1 MB"),
        ("a.js", b"//# sourceMappingURL=data:;base64," + base64.b64encode(SOURCE_MAP), "map"),
        ("clone/static/app.js", SCRIPT, "copy of static/app.js"),
        ("server_v2.py", SERVER, "copy of server.py"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_file_is_rejected_by_name_unless_allowed(path, content, reason, monkeypatch):
    monkeypatch.setattr(containers, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(UserError, match=reason) as error:
        exclude_copies({path: content})
    assert path in str(error.value) and "source.hidden" in str(error.value)
    assert path in exclude_copies({path: content}, allowed=(path,))


def test_deeply_nested_archive_is_rejected():
    content = b"data"
    for _ in range(containers.MAX_NESTING_DEPTH + 1):
        content = gzip.compress(content)
    with pytest.raises(UserError, match=r"deep\.gz.*nests more than"):
        exclude_copies({"deep.gz": content})


def test_copy_outside_source_is_rejected_by_name():
    detector = SourceCopyDetector("shop", SOURCE, SourceConfig())
    with pytest.raises(UserError, match=r"/state/b\.zip contains a copy"):
        detector.reject_copies({"a.zip": create_zip(DATA), "b.zip": create_zip(SOURCE)}, "/state")


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    "command",
    [
        "git bundle create -q ../output/history main",
        "git clone -q --bare . ../output/history",
        "git clone -q --bare --no-local . ../output/history",
        "tar czf ../output/history .git",
    ],
)
def test_git_history_is_excluded_only_if_it_contains_source(tmp_path, command, has_source):
    (tmp_path / "output").mkdir()
    commit = "git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm a"
    write_tree(DATA | {"log.txt": b"".join(b"%d\n" % n for n in range(999))}, tmp_path / "origin")
    write_tree(SOURCE if has_source else {}, tmp_path / "origin")
    script = f"git init -qb main && {commit} && echo >> log.txt && {commit} && {command}"
    subprocess.run(script, shell=True, cwd=tmp_path / "origin", check=True)
    files = read_tree(tmp_path / "output")
    assert files and exclude_copies(files) == SOURCE | ({} if has_source else files)
