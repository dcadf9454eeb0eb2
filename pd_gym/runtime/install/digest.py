"""A digest of what an app runs, so that results from other code are never reused."""

import hashlib

from pd_gym.runtime.install import packages
from pd_gym.runtime.install.source import load_local_source, read_tree
from pd_gym.sandbox.backend import HOST_PYTHON_VERSION
from pd_gym.spec.catalog import App

_INFORMATIONAL_FIELDS = {"licence", "credit", "stack", "crawl"}
"""Manifest fields that affect no episode."""


def compute_source_digest(app: App) -> str:
    """Hash the manifest, the local source, support/ and the pinned dependencies of `app`.

    A third-party source is covered by its version in the manifest. Files that an install would
    add to the app's directory are created first, so that the digest is the same afterwards.
    """
    manifest, support_directory = app.manifest, app.directory / "support"
    packages.write_lock_files(app, manifest.python or HOST_PYTHON_VERSION)
    settings = manifest.model_dump_json(exclude=_INFORMATIONAL_FIELDS, exclude_defaults=True)
    trees = [
        {} if manifest.is_third_party else load_local_source(app),
        read_tree(support_directory, obey_gitignore=False) if support_directory.is_dir() else {},
        packages.read_dependency_files(app),
    ]
    digest = hashlib.sha256(settings.encode())
    for index, tree in enumerate(trees):
        for path, content in sorted(tree.items()):
            digest.update(repr((index, path, len(content))).encode() + content)
    return digest.hexdigest()[:16]
