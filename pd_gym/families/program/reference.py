"""A program's reference, unpacked in the cache. Sandboxes mount only its `runtime` directory."""

import gzip
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pd_gym import cache
from pd_gym.errors import UserError
from pd_gym.families.program import debian
from pd_gym.runtime.install.source import write_tree
from pd_gym.sandbox.backend import SANDBOX_PATH, Runtime
from pd_gym.spec.program import Program
from pd_gym.spec.serialization import FileTree, VersionedModel, load_model, save_model

MAX_REFERENCE_BYTES = 20 << 20
"""Limit on the executable and its private libraries, so that the gold files fit in a workspace."""
_C_LIBRARY_PATTERN = re.compile(r"(ld-.*|lib(c|m|dl|rt|pthread|resolv|util|mvec))\.so[.\d]*")
"""These are not copied, since they must match the sandbox's dynamic loader."""


class _ProgramOrigin(VersionedModel):
    version: str
    places: tuple[str, ...]
    """The absolute paths of its ELF files on a system that has the package installed."""


@dataclass(frozen=True, eq=False)
class ReferenceProgram:
    program: Program
    sandbox_backend: str
    version: str
    reference_files: FileTree
    """`executable`, and under lib/ its private libraries."""
    docs: FileTree
    system_paths: tuple[str, ...]
    runtime: Runtime

    @property
    def env(self) -> dict[str, str]:
        """The environment variables of builds and cases."""
        return {
            "HOME": "/tmp",
            "TZ": "UTC",
            "TERM": "linux",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            **self.program.manifest.env,
        }


def _is_elf_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _glob_data_files(root: Path, patterns: Iterable[str]) -> Iterator[Path]:
    for pattern in patterns:
        base = Path("/") if pattern.startswith("/") else root
        matches = sorted(path for path in base.glob(pattern.lstrip("/") or "*") if path.is_file())
        if not matches or any(map(_is_elf_file, matches)):
            raise UserError(f"the pattern {pattern} must match at least one file, and no ELF file")
        yield from matches


def _resolve_libraries(executable: Path, library_directories: Iterable[Path]) -> dict[str, Path]:
    env = {"PATH": SANDBOX_PATH, "LD_LIBRARY_PATH": ":".join(map(str, library_directories))}
    ldd_output = subprocess.run(["ldd", executable], capture_output=True, text=True, env=env).stdout
    if missing := re.findall(r"(\S+) => not found", ldd_output):
        raise UserError(f"{executable.name} needs {missing[0]}, which was not found")
    matches = re.findall(r"([^\s/]+) => (/.*) \(0x", ldd_output)
    return {name: Path(path) for name, path in matches if not _C_LIBRARY_PATTERN.fullmatch(name)}


def _collect_files(program: Program, temp_directory: Path) -> tuple[_ProgramOrigin, FileTree]:
    manifest, root, version, elf_paths = program.manifest, program.directory, "", []
    if manifest.package:
        print(f"pd_gym: fetching {manifest.package}", file=sys.stderr)
        version, root, paths = debian.fetch_package(manifest.package, temp_directory)
        elf_paths = [f"/{path}" for path in paths if _is_elf_file(root / path)]
    executable = root / (manifest.executable.lstrip("/") if version else manifest.executable)
    if not _is_elf_file(executable):
        raise UserError(f"{manifest.executable} is missing or is not an ELF executable")
    files = {"secret/executable": executable.read_bytes(), "runtime/": b""}
    library_directories = sorted({path.parent for path in root.rglob("*.so*")}) if version else []
    for name, path in _resolve_libraries(executable, library_directories).items():
        is_system_library = path.is_relative_to("/lib") or path.is_relative_to("/usr/lib")
        files[f"{'runtime' if is_system_library else 'secret'}/lib/{name}"] = path.read_bytes()
    if sum(len(files[path]) for path in files if path.startswith("secret/")) > MAX_REFERENCE_BYTES:
        raise UserError(f"{program.name} and its libraries exceed {MAX_REFERENCE_BYTES >> 20} MB")
    for path in _glob_data_files(root, manifest.data):
        files[f"runtime/data/{path.name}"] = path.read_bytes()
    for path in _glob_data_files(root, manifest.docs):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        files[f"docs/{path.name.removesuffix('.gz')}"] = content
    return _ProgramOrigin(version=version, places=tuple(elf_paths)), files


def _read_local_files(program: Program) -> list[bytes]:
    """Return the files of a local program for the cache key, so that a change invalidates it."""
    manifest = program.manifest
    executable = program.directory / manifest.executable
    if manifest.package or not _is_elf_file(executable):
        return []
    data_paths = _glob_data_files(program.directory, (*manifest.docs, *manifest.data))
    return [
        path.read_bytes()
        for path in (executable, *_resolve_libraries(executable, ()).values(), *data_paths)
    ]


def _find_host_copies(program: Program, elf_paths: Iterable[str]) -> tuple[Path, ...]:
    """Return the host's copies of the program, of any version, including hard links."""
    bin_directories = [
        Path(directory) for directory in SANDBOX_PATH.split(":") if os.path.isdir(directory)
    ]
    candidates = [
        *map(Path, elf_paths),
        *(directory / program.name for directory in bin_directories),
    ]
    if not program.manifest.package:
        candidates.append(program.directory / program.manifest.executable)
    matches = {path.resolve() for path in candidates if path.is_file()}
    for path in [path for path in matches if path.stat().st_nlink > 1]:
        siblings = (
            sibling
            for directory in bin_directories
            for sibling in directory.iterdir()
            if sibling.is_file()
        )
        matches |= {sibling.resolve() for sibling in siblings if sibling.samefile(path)}
    return tuple(sorted(matches))


def _read_matching_files(root: Path, pattern: str) -> FileTree:
    paths = sorted(path for path in root.glob(pattern) if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def unpack_reference(program: Program, sandbox: str) -> ReferenceProgram:
    """Return the cached reference of `program`, downloading it if necessary. This blocks."""

    def populate_entry(directory: Path) -> None:
        with tempfile.TemporaryDirectory() as temp_directory:
            origin, files = _collect_files(program, Path(temp_directory))
        write_tree(files, directory)
        save_model(origin, directory / "origin.json")

    manifest_fields = program.manifest.model_dump(include={"package", "executable", "docs", "data"})
    key = cache.compute_key(
        manifest_fields, platform.machine(), platform.libc_ver(), _read_local_files(program)
    )
    directory = cache.ensure_entry(f"programs/{program.name}-{key}", populate_entry)
    origin = load_model(_ProgramOrigin, directory / "origin.json")
    runtime = Runtime(directory / "runtime", hidden_paths=_find_host_copies(program, origin.places))
    reference_files = _read_matching_files(directory / "secret", "**/*")
    docs = _read_matching_files(directory, "docs/*")
    return ReferenceProgram(
        program, sandbox, origin.version, reference_files, docs, origin.places, runtime
    )
