"""Draw OUT/curves.svg from the logs of the toy run. Usage: python curves.py OUT"""

import json
import math
import sys
from pathlib import Path

import jinja2

PANELS = [
    ("SFT loss", "loss", ["sft"]),
    ("Success in training", "episodes/success", ["grpo", "shuffled"]),
]

output_directory = Path(sys.argv[1])
panels = []
for title, metric, runs in PANELS:
    lines = {}
    for run in runs:
        log = map(json.loads, (output_directory / run / "metrics.jsonl").read_text().splitlines())
        lines[run] = [(entry["step"], entry[metric]) for entry in log if metric in entry]
    steps, values = zip(*(point for line in lines.values() for point in line), strict=True)
    y_max = max(math.ceil(max(values)), 1)
    panels.append({"title": title, "lines": lines, "steps": max(steps), "top": y_max})
text = Path(__file__).with_name("curves.svg.jinja").read_text()
template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
(output_directory / "curves.svg").write_text(template.render(panels=panels))
