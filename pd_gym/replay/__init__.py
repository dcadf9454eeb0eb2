"""Where a reward is decided: record traces, replay lineages, give verdicts."""
