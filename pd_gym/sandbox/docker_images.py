"""The Docker sandbox's resources in the engine: its image, and a volume for each runtime."""

import contextlib
import hashlib
import io
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from docker import APIClient, DockerClient
from docker.errors import APIError, ImageNotFound, NotFound
from docker.types import Mount

from pd_gym.errors import UserError
from pd_gym.sandbox import ownership
from pd_gym.sandbox.backend import GROUP_ENTRY, PASSWD_ENTRY, Runtime

LABEL = "pd_gym"
"""The label of all that pd_gym creates in an engine. A container's value is its owner label."""

_DOCKERFILE = Path(__file__).with_name("Dockerfile")
_COPY_COMPLETE_MARKER = ".copied"
"""The last file that is copied into a volume."""
_UNSTARTED_MAX_AGE_SECONDS = 900
"""The age at which a container that never started is removed, regardless of its owner."""


def ensure_default_image(client: DockerClient, python_version: str) -> str:
    """Return the default image's tag, and build it if missing. Concurrent builds are equivalent."""
    dockerfile = _DOCKERFILE.read_bytes()
    arguments = {
        "PYTHON": python_version,
        "PASSWD": PASSWD_ENTRY.strip(),
        "GROUP": GROUP_ENTRY.strip(),
    }
    digest = hashlib.sha256(dockerfile + repr(arguments).encode()).hexdigest()[:12]
    tag = f"pd_gym:{python_version}-{digest}"
    if not client.api.images(tag):
        print(f"pd_gym: building the image {tag}", file=sys.stderr)
        client.images.build(
            fileobj=io.BytesIO(dockerfile),
            tag=tag,
            buildargs=arguments,
            labels={LABEL: ""},
            network_mode="none",
            rm=True,
            forcerm=True,
        )
    return tag


def validate_custom_image(client: DockerClient, name: str) -> str:
    try:
        volumes = client.images.get(name).attrs["Config"].get("Volumes")
    except ImageNotFound:
        raise UserError(f"the Docker engine has no image {name}; build or pull it") from None
    if volumes:
        raise UserError(f"the image {name} declares a VOLUME, which would have no size limit")
    return name


def build_runtime_mount(runtime: Runtime, read_only: bool) -> Mount:
    volume = f"pd_gym-{runtime.directory.parent.name}"
    return Mount("/runtime", volume, read_only=read_only, no_copy=True, labels={LABEL: ""})


def copy_runtime(api: APIClient, image: str, runtime: Runtime) -> None:
    """Copy `runtime` into its volume, unless an earlier copy has completed."""
    container_id = _lock_volume(api, image, runtime)
    try:
        try:
            list(api.get_archive(container_id, f"/runtime/{_COPY_COMPLETE_MARKER}")[0])
        except NotFound:
            with tempfile.TemporaryFile() as file:
                with tarfile.open(fileobj=file, mode="w") as archive:
                    archive.add(runtime.directory, ".", filter=_set_root_owner)
                    archive.addfile(tarfile.TarInfo(_COPY_COMPLETE_MARKER))
                file.seek(0)
                api.put_archive(container_id, "/runtime", file)
    finally:
        api.remove_container(container_id)


def _set_root_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def _lock_volume(api: APIClient, image: str, runtime: Runtime) -> str:
    """Create a stopped container whose unique name locks the volume, and return its id."""
    mount = build_runtime_mount(runtime, read_only=False)
    while True:
        remove_unstarted_containers(api)
        try:
            container = api.create_container(
                image,
                ["true"],
                name=f"{mount['Source']}-copy",
                labels={LABEL: ownership.get_owner_label()},
                host_config=api.create_host_config(mounts=[mount], network_mode="none"),
            )
        except APIError as error:
            if error.status_code != 409:
                raise
            time.sleep(0.1)
        else:
            return str(container["Id"])


def remove_unstarted_containers(api: APIClient) -> None:
    """Remove orphaned containers that never started. A running one exits with its owner."""
    for container in api.containers(all=True, filters={"label": LABEL, "status": "created"}):
        owner_label = container["Labels"][LABEL]
        if owner_label and (
            ownership.is_orphan(owner_label)
            or time.time() - container["Created"] > _UNSTARTED_MAX_AGE_SECONDS
        ):
            with contextlib.suppress(APIError):
                api.remove_container(container["Id"])
