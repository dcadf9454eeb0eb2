"""The task families by name. To add one, list its `TaskFamily` class here."""

import functools
import pkgutil

from pd_gym.episode.family import TaskFamily
from pd_gym.episode.settings import Settings
from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.errors import build_unknown_name_error
from pd_gym.spec.task import FAMILIES, Family

FAMILY_CLASSES: dict[Family, str] = {
    "repair": "pd_gym.families.web.family:RepairFamily",
    "rebuild": "pd_gym.families.web.family:RebuildFamily",
    "program": "pd_gym.families.program.family:ProgramFamily",
}


def get_family_class(kind: str) -> type[TaskFamily]:
    """Import the family of `kind`, which is any word that `--kind` accepts."""
    if kind not in FAMILIES:
        raise build_unknown_name_error("kind", kind, FAMILIES)
    family_class: type[TaskFamily] = pkgutil.resolve_name(FAMILY_CLASSES[FAMILIES[kind]])
    return family_class


@functools.cache
def get_all_tool_classes() -> dict[str, type[ToolArguments]]:
    """Return the tools of every family, by name."""
    return {
        name: tool_class
        for family in FAMILY_CLASSES
        for name, tool_class in get_family_class(family).get_tool_classes(Settings()).items()
    }
