"""Download and extraction of Debian packages with apt, without root privileges."""

import email.message
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pd_gym.errors import UserError

_APT_CONFIG_TEMPLATE = """
Dir::State::Lists "{directory}/lists";
Dir::Cache "{directory}/cache";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def run_host_command(*command: str | Path, cwd: Path | None = None) -> str:
    env = {**os.environ, "LC_ALL": "C"}
    process = subprocess.run(
        command, capture_output=True, text=True, errors="replace", cwd=cwd, env=env
    )
    if process.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(process.stderr.split())[-300:]}")
    return process.stdout


class _AptClient:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._options: list[str] = []

    def __call__(self, program: str, *arguments: str) -> str:
        return run_host_command(program, *self._options, *arguments, cwd=self._directory)

    def update_lists(self) -> None:
        """Download private package lists, leaving the system's unchanged."""
        for name in ("lists/partial", "cache"):
            (self._directory / name).mkdir(parents=True)
        config_path = self._directory / "apt.conf"
        config_path.write_text(_APT_CONFIG_TEMPLATE.format(directory=self._directory))
        self._options = ["-c", str(config_path)]
        self("apt-get", "update")

    def get_package_fields(self, package: str) -> email.message.Message:
        """Return the control fields of `package`. A virtual package has none."""
        return email.message_from_string(self("apt-cache", "show", "--no-all-versions", package))

    def download_package(self, package: str) -> tuple[str, list[str]]:
        """Download `package` and its dependencies that are not installed.

        Return its version, and the names of the packages that were built from the same source.
        """
        name, _, pinned_version = package.partition("=")
        available_versions = re.findall(
            r"^[^|]*\| *(\S+)", self("apt-cache", "madison", name), re.MULTILINE
        )
        fields = self.get_package_fields(package if pinned_version in available_versions else name)
        if not fields["Version"]:
            raise UserError(f"apt has no package {name}")
        pinned_package = f"{name}={fields['Version']}"
        dependencies = re.findall(r"(?:^|[,|]) *([a-z0-9.+-]+)", fields["Depends"] or "")
        sibling_packages = [
            dependency
            for dependency in dependencies
            if _get_source_package(self.get_package_fields(dependency))
            == _get_source_package(fields)
        ]
        install_plan = self(
            "apt-get",
            "-s",
            "--no-install-recommends",
            "--allow-downgrades",
            "install",
            pinned_package,
        )
        missing_versions = dict(
            re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", install_plan, re.MULTILINE)
        )
        downloads = {dependency: dependency for dependency in sibling_packages} | {
            n: f"{n}={v}" for n, v in missing_versions.items()
        }
        self("apt-get", "download", *(downloads | {name: pinned_package}).values())
        return fields["Version"], [name, *sibling_packages]


def _get_source_package(fields: email.message.Message) -> str:
    return str(fields["Source"] or fields["Package"]).split()[0]


def fetch_package(package: str, directory: Path) -> tuple[str, Path, list[str]]:
    """Return the version, the root of the extracted files, and the program's paths in it."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise UserError(f"{package} is a Debian package, and this system has no apt")
    apt = _AptClient(directory)
    try:
        version, sibling_packages = apt.download_package(package)
    except UserError:  # The system's lists are missing, or name files that were removed.
        apt.update_lists()
        version, sibling_packages = apt.download_package(package)
    if package.partition("=")[2] not in ("", version):
        print(f"pd_gym: apt does not have {package}; using {version}", file=sys.stderr)
    root, paths = directory / "root", []
    for archive in sorted(directory.glob("*.deb")):
        archive_paths = run_host_command("dpkg-deb", "--vextract", archive, root).splitlines()
        if archive.name.partition("_")[0] in sibling_packages:
            paths += [path.removeprefix("./") for path in archive_paths]
    return version, root, paths
