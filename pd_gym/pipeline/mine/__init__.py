"""Find an app's behaviors and record them as traces."""

from pathlib import Path

PROMPTS_DIRECTORY = Path(__file__).with_name("prompts")
