"""Time `pd-gym report` on a large synthetic run. Usage: python -m tests.report.benchmark"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.report.synthetic_runs import TranscriptBuilder, build_record, create_run_directory

EPISODE_COUNT, STEP_COUNT = 10_000, 200
SNAPSHOT_TEXT = "".join(f'- link "Card {n} of the board" [ref=e{n}]\n' for n in range(50))


def write_synthetic_run(path: Path) -> None:
    """Write a run in which each episode has its own record and a hard link to one transcript."""
    run_directory = create_run_directory(path, samples=4)
    builder = TranscriptBuilder(run_directory, build_record())
    for step in range(STEP_COUNT):
        target = ("reference", "current")[step % 2]
        builder.add_tool_call("browser", {"target": target, "action": "observe"}, SNAPSHOT_TEXT)
    (transcript,) = (path / "episodes").glob("*.jsonl")
    with (path / "episodes.jsonl").open("a") as records_file:
        for episode_index in range(1, EPISODE_COUNT):
            group, sample = divmod(episode_index, 4)
            outcome = "pass" if episode_index % 3 else "fail"
            record = build_record(
                outcome,
                f"l{group // 8}",
                1 + group % 8,
                group=group,
                sample=sample,
                restarted=False,
            )
            records_file.write(record.model_dump_json() + "\n")
            os.link(transcript, transcript.with_stem(record.key))
    size_mb = transcript.stat().st_size / 1e6
    print(f"{EPISODE_COUNT} episodes of {STEP_COUNT} steps, {size_mb:.1f} MB each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        write_synthetic_run(Path(directory))
        start_time = time.monotonic()
        command = [sys.executable, "-c", "from pd_gym.cli import main; main()", "report", directory]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        elapsed_seconds, usage = (
            time.monotonic() - start_time,
            resource.getrusage(resource.RUSAGE_CHILDREN),
        )
        print(f"{elapsed_seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU time")
        print(f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB of memory")
        print(f"{Path(directory, 'report.html').stat().st_size / 1e6:.0f} MB of page")
