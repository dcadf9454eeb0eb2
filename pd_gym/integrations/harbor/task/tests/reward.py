"""Write the episode's reward for Harbor. An ungraded episode gets no reward file."""

import json
import sys
from pathlib import Path

result_path, reward_path = map(Path, sys.argv[1:])
line = result_path.read_text().strip() if result_path.exists() else ""
print(line or "the episode left no result")
if not line or json.loads(line)["outcome"] == "ungraded":
    sys.exit(3)
reward_path.write_text(f"{json.loads(line)['reward']}\n")
