"""A replacement for the Docker provider of Harbor, since tests pull no image.

Each service of a task gets its own mount and network namespace, with this machine's programs, the
files that its Dockerfile copies, and the command, volumes and health check of the compose file.
"""

import asyncio
import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT

import yaml
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

HOST_CONFIG = json.loads(os.environ["PROVIDER"])
"""`python`; `mounts` and `env` for the service `gym`; `broken_task`, which gets no browser."""


class NamespaceService:
    def __init__(self, root: Path, context: Path) -> None:
        self.root = root
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
        for directory in ("usr/local/bin", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            (root / directory).mkdir(parents=True)
        (root / "usr/local/bin/python3").symlink_to(Path(HOST_CONFIG["python"]).resolve())
        dockerfile = (context / "Dockerfile").read_text()
        for *sources, target in map(
            str.split, re.findall(r"^COPY (?:--\S+ )?(.*)", dockerfile, re.M)
        ):
            self.get_host_path(target + "_").parent.mkdir(parents=True, exist_ok=True)
            for source in (context / name for name in sources):
                if source.is_dir():
                    shutil.copytree(source, self.get_host_path(target), dirs_exist_ok=True)
                else:
                    os.chmod(shutil.copy(source, self.get_host_path(target)), 0o755)
        for directory in "".join(
            re.findall(r"^RUN install -d -o \w+(.*)", dockerfile, re.M)
        ).split():
            self.get_host_path(directory).mkdir(parents=True)
        self.working_directory = "".join(re.findall(r"^WORKDIR (.*)", dockerfile, re.M)) or "/"

    def get_host_path(self, container_path: str) -> Path:
        return self.root / container_path.lstrip("/")

    async def start_process(self, command: list[str], mounts: list[str]) -> None:
        bwrap_options = ["--bind", self.root, "/", "--bind", "/proc", "/proc", "--dev", "/dev"]
        system_paths = [*Path("/").glob("*bin"), *Path("/").glob("lib*"), Path("/etc")]
        system_paths += [path for path in Path("/usr").iterdir() if path.name != "local"]
        for path in (*system_paths, Path(HOST_CONFIG["python"]).resolve().parents[1]):
            is_symlink = path.is_symlink()
            bwrap_options += (
                ["--symlink", path.readlink(), path] if is_symlink else ["--ro-bind", path, path]
            )
        self.process = await asyncio.create_subprocess_exec(
            *("bwrap", "--unshare-net", "--die-with-parent", *bwrap_options, *mounts),
            *("--chdir", self.working_directory, "sh", "-c", 'echo $$; exec "$@"', "sh", *command),
            env=self.env,
            stdout=PIPE,
            start_new_session=True,
        )
        self.pid = (await self.process.stdout.readline()).decode().strip()

    async def run_command(self, *command: str) -> ExecResult:
        nsenter_command = ("nsenter", "--target", self.pid, "--mount", "--net", "--root", "--wd")
        child = await asyncio.create_subprocess_exec(
            *nsenter_command, *command, env=self.env, stdout=PIPE, stderr=STDOUT
        )
        output, _ = await child.communicate()
        return ExecResult(stdout=output.decode(), return_code=child.returncode)

    async def stop_process(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            await self.process.wait()


class NamespaceEnvironment(BaseEnvironment):
    @staticmethod
    def type() -> str:
        return "namespaces"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            docker_compose=True, disable_internet=True, dynamic_network_policy=True
        )

    def _validate_definition(self) -> None:
        assert (self.environment_dir / "Dockerfile").exists()

    async def _apply_network_policy(self, network_policy) -> None:
        """There is no network under any policy."""

    async def start(self, force_build: bool) -> None:
        self.temp_directory, self.services = Path(tempfile.mkdtemp()), {}
        compose = self.environment_dir / "docker-compose.yaml"
        default_compose = {"services": {"main": {"command": ["sleep", "infinity"]}}}
        services = (yaml.safe_load(compose.read_text()) if compose.exists() else default_compose)[
            "services"
        ]
        for name in [*services["main"].get("depends_on", ()), "main"]:
            await self._start_service(name, services[name])

    async def _start_service(self, name: str, service_config: dict) -> None:
        context, mounts = self.environment_dir, []
        if "image" in service_config:
            context = context.parents[1] / "image"
            mounts = [
                part
                for directory in HOST_CONFIG["mounts"]
                for part in ("--bind", directory, directory)
            ]
        service = self.services[name] = NamespaceService(self.temp_directory / name, context)
        if "image" in service_config:
            service.env["PATH"] = f"{Path(HOST_CONFIG['python']).parent}:{service.env['PATH']}"
            service.env |= HOST_CONFIG["env"]
            # Created here, so that its parents are accessible to all users.
            service.get_host_path(HOST_CONFIG["env"]["PD_GYM_CACHE"]).mkdir(parents=True)
            if HOST_CONFIG["broken_task"] in service_config["command"]:
                service.env["PD_GYM_CHROMIUM"] = "false"
        for volume, container_path, *mode in (
            text.split(":") for text in service_config.get("volumes", ())
        ):
            (self.temp_directory / volume).mkdir(exist_ok=True)
            mounts += [
                "--ro-bind" if mode == ["ro"] else "--bind",
                self.temp_directory / volume,
                container_path,
            ]
        await service.start_process(service_config["command"], mounts)
        _, *check = service_config.get("healthcheck", {}).get("test", ["CMD", "true"])
        while (await service.run_command(*check)).return_code:
            assert service.process.returncode is None, f"{name} has exited"
            await asyncio.sleep(0.3)

    async def stop(self, delete: bool) -> None:
        for service in self.services.values():
            await service.stop_process()
        shutil.rmtree(self.temp_directory)

    async def stop_service(self, service: str) -> None:
        await self.services[service].stop_process()

    async def service_exec(self, command, *, service=None, **_) -> ExecResult:
        return await self.services[service or "main"].run_command("bash", "-c", command)

    async def exec(self, command, *_, **__) -> ExecResult:
        return await self.service_exec(command)

    async def service_download_file(self, source_path, target_path, *, service=None) -> None:
        shutil.copy(self.services[service or "main"].get_host_path(source_path), target_path)

    async def download_file(self, source_path, target_path) -> None:
        await self.service_download_file(source_path, target_path)

    async def download_dir(self, source_dir, target_dir) -> None:
        shutil.copytree(
            self.services["main"].get_host_path(source_dir), target_dir, dirs_exist_ok=True
        )

    async def upload_file(self, source_path, target_path) -> None:
        shutil.copy(source_path, self.services["main"].get_host_path(target_path))

    async def upload_dir(self, source_dir, target_dir) -> None:
        shutil.copytree(
            source_dir, self.services["main"].get_host_path(target_dir), dirs_exist_ok=True
        )
