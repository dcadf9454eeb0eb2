"""Cgroup creation, on this machine and in a directory with the layout of cgroup v2."""

import os

import pytest

from pd_gym.sandbox import cgroup

from .support import find_supervisor_process, open_sandbox


@pytest.mark.integration
def test_each_sandbox_has_separate_cgroups(request):
    def find_sandbox_cgroups():
        pid = str(find_supervisor_process("bubblewrap", os.getpid(), request).pid)
        return {
            name: procs_file.parent
            for name, parent in cgroup.get_parents().items()
            for procs_file in parent.glob(f"pd_gym-*-{os.getpid()}-*/cgroup.procs")
            if pid in procs_file.read_text().split()
        }

    with open_sandbox("bubblewrap"):
        first_cgroups = find_sandbox_cgroups()
        with open_sandbox("bubblewrap"):
            second_cgroups = find_sandbox_cgroups()
    assert first_cgroups.keys() == second_cgroups.keys() == {"memory", "cpu"}
    assert not {*first_cgroups.values()} & {*second_cgroups.values()}


@pytest.fixture
def scope_directory(tmp_path):
    (tmp_path / "cgroup").write_text("0::/user/scope\n")
    (tmp_path / "mountinfo").write_text(f"3 2 0:9 /user {tmp_path} rw - cgroup2 cgroup2 rw\n")
    directory = tmp_path / "scope"
    directory.mkdir()
    (directory / "cgroup.controllers").write_text("cpu memory pids\n")
    (directory / "cgroup.subtree_control").write_text("\n")
    return directory


def test_v2_cgroup_without_other_processes_is_delegated(scope_directory):
    (scope_directory / "cgroup.procs").write_text(f"{os.getpid()}\n")
    parents = cgroup.find_parents(scope_directory.parent)
    assert parents == {"memory": scope_directory, "cpu": scope_directory}
    assert (scope_directory / "pd_gym-host/cgroup.procs").read_text() == str(os.getpid())
    assert (scope_directory / "cgroup.subtree_control").read_text() == "+memory +cpu"
    group = cgroup.ControlGroup(parents, 4096)
    assert group.oom_counter_path.name == "memory.events"
    assert group.oom_counter_path.with_name("memory.max").read_text() == "4096"


def test_v2_cgroup_with_other_processes_is_unchanged(scope_directory):
    (scope_directory / "cgroup.procs").write_text(f"{os.getpid()}\n{os.getppid()}\n")
    assert cgroup.find_parents(scope_directory.parent) == {}
    assert not (scope_directory / "pd_gym-host").exists()
