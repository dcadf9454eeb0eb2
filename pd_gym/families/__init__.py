"""One sub-package for each task family. Each implements `episode.family.TaskFamily`."""
