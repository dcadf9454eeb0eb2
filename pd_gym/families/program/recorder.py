"""Recording of expected results, by running the reference on the inputs in cases.toml."""

import asyncio
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from pd_gym import cache, concurrency
from pd_gym.errors import AppError, UserError
from pd_gym.families.program.animation import RESEED_INTERVAL_SECONDS
from pd_gym.families.program.case_selection import CaseSelection, select_cases
from pd_gym.families.program.executor import ProgramExecutor, build_program, distribute_cases
from pd_gym.families.program.gold import build_gold_files
from pd_gym.families.program.reference import ReferenceProgram
from pd_gym.families.program.result import ProgramResult, decode_output
from pd_gym.spec.program import Invocation
from pd_gym.spec.serialization import FileTree, load_model, save_model

RUN_COUNT, TERMINAL_RUN_COUNT = 5, 3
"""The number of runs in which a case must give the same result."""
_SOURCE_PATHS = sorted(Path(__file__).parent.rglob("*.py"))


class ProgramRecording(CaseSelection):
    help: str = ""
    """The output of the manifest's `help` commands."""


async def _run_cases(
    reference: ReferenceProgram, built_files: FileTree | None, cases: Mapping[str, Invocation]
) -> dict[str, ProgramResult]:
    """Run `cases`, and retry once those that crash or time out."""
    results: dict[str, ProgramResult] = {}

    async def record_case(executor: ProgramExecutor, name: str) -> None:
        results[name] = await executor.run_case(cases[name])

    crashes = await distribute_cases(reference, built_files, cases, record_case)
    retry_cases = {n: cases[n] for n in cases if n in crashes or results[n].ending == "timeout"}
    crashes = await distribute_cases(reference, built_files, retry_cases, record_case)
    for name, reason in crashes.items():
        raise UserError(f"the reference cannot run the case {name}: {reason}")
    return results


async def _record_cases(reference: ReferenceProgram) -> ProgramRecording:
    """Record with the reference once, then with the gold files, as grading would run them."""
    program = reference.program
    try:
        built_files = await build_program(reference, build_gold_files(reference))
    except AppError as error:
        raise UserError(f"the reference cannot be unpacked in a sandbox: {error}") from None
    runs: dict[str, list[ProgramResult]] = {name: [] for name in program.cases}
    for run_index in range(RUN_COUNT):
        pending_cases = [
            (name, case)
            for name, case in program.cases.items()
            if (run_index < TERMINAL_RUN_COUNT or not case.terminal)
            and all(run.ended_normally for run in runs[name])
        ]
        results, _ = await asyncio.gather(
            _run_cases(
                reference,
                built_files if run_index else None,
                dict(pending_cases[:: -1 if run_index % 2 else 1]),
            ),
            asyncio.sleep(RESEED_INTERVAL_SECONDS if run_index < TERMINAL_RUN_COUNT - 1 else 0),
        )
        for name, result in results.items():
            runs[name].append(result)
    help_invocations = {
        shlex.join([program.name, *args]): Invocation(args=args) for args in program.manifest.help
    }
    help_results = await _run_cases(reference, None, help_invocations)
    text = "\n".join(
        f"$ {command_line}\n{decode_output(help_results[command_line].text)}"
        for command_line in help_invocations
    )
    return ProgramRecording(**dict(select_cases(program.cases, runs)), help=text)


def ensure_recording(reference: ReferenceProgram, force: bool = False) -> ProgramRecording:
    """Return the recording, cached by program, cases and sandbox backend. This blocks."""
    program = reference.program

    def populate_entry(directory: Path) -> None:
        print(f"pd_gym: recording {program.name}", file=sys.stderr)
        save_model(
            concurrency.run_on_temporary_loop(_record_cases(reference)), directory / "cases.json"
        )

    sources = [path.read_bytes() for path in _SOURCE_PATHS]
    key = cache.compute_key(
        reference.runtime.directory.parent.name, program.digest, reference.sandbox_backend, sources
    )
    name = f"recordings/{program.name}-{key}"
    if force:
        shutil.rmtree(cache.get_cache_directory() / name, ignore_errors=True)
    return load_model(ProgramRecording, cache.ensure_entry(name, populate_entry) / "cases.json")


def require_min_cases(reference: ReferenceProgram, recording: ProgramRecording) -> None:
    program, case_count = reference.program, len(recording.expected)
    if case_count < program.manifest.min_cases:
        raise UserError(
            f"{program.name} has {case_count} usable cases, but min_cases is "
            f"{program.manifest.min_cases}; "
            f"pd-gym program record {program.name} lists the dropped cases"
        )
