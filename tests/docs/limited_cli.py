"""The real `pd-gym` command, limited to a few tasks and pointed at the tests' own servers."""

import sys

from pd_gym.cli import main

_OPTION_OVERRIDES = {"--limit": "1", "--samples": "2", "--until-passed": "1", "--workers": "1"}


def _limit_arguments(arguments: list[str], model_url: str, ray_address: str) -> list[str]:
    overrides = {**_OPTION_OVERRIDES, "--base-url": model_url, "--address": ray_address}
    arguments = [
        overrides.get(previous, argument)
        for previous, argument in zip(["", *arguments], arguments, strict=False)
    ]
    if arguments[:1] != ["eval"]:
        return arguments
    # If an option is repeated, its last value applies.
    defaults = ["--limit=1", "--workers=1", "--reward=paper", f"--address={ray_address}"]
    if not {"--app", "--suite", "--kind"} & set(arguments):
        defaults.append("--app=kanban")  # It needs no download.
    depth_options = [] if "--kind" in arguments else ["--depth=1"]
    return ["eval", *defaults, *arguments[1:], *depth_options]


def run_limited_cli(model_url: str, ray_address: str) -> None:
    sys.argv[1:] = _limit_arguments(sys.argv[1:], model_url, ray_address)
    main()
