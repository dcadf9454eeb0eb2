"""The `pd-gym` command. Each subcommand imports what it needs when it runs, so help is quick."""

from typing import Annotated

import typer

from pd_gym.cli import (
    apps,
    audit,
    doctor,
    exit_codes,
    integrations,
    pipeline,
    play,
    programs,
    report,
    runs,
    tasks,
)

cli = typer.Typer(
    help="Reference-guided web development as a reinforcement-learning environment.",
    epilog="Exit status: 0 done; 1 a check or a grade failed; 2 bad input; 3 ungraded, or a fault; "
    "130 Ctrl-C.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.command("doctor")(doctor.check_installation)
cli.command("tasks")(tasks.print_tasks)
cli.command("gold")(tasks.print_gold_patch)
cli.command("grade")(tasks.grade_submission)
cli.command("play")(play.play_task)
cli.command("mine")(pipeline.mine_traces)
cli.command("craft")(pipeline.craft_tasks)
cli.command("audit")(audit.audit_apps)
cli.command("eval")(runs.evaluate_policy)
cli.command("regrade")(runs.regrade_saved_run)
cli.command("report")(report.report_runs)
cli.command("export")(report.export_run)
cli.command("serve")(integrations.serve_mcp_episode)
cli.command("openenv")(integrations.serve_openenv_tasks)
cli.command("harbor")(integrations.export_harbor_dataset)
cli.add_typer(apps.cli, name="app")
cli.add_typer(programs.cli, name="program")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib import metadata

        print("pd-gym", metadata.version("pd-gym"))
        raise typer.Exit


_VERSION_OPTION = typer.Option(
    "--version", callback=_print_version, help="Show the version and exit."
)


@cli.callback()
def _declare_global_options(version: Annotated[bool, _VERSION_OPTION] = False) -> None:
    pass


def main() -> None:
    exit_codes.run_cli(cli, "pd-gym")
