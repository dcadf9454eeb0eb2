import json
import subprocess

import pytest

from pd_gym.pipeline.coverage.sourcemap import compute_line_offsets
from pd_gym.runtime.install.installer import install_app
from pd_gym.runtime.install.source import write_tree
from pd_gym.spec import catalog

from .support import build_file_tree


def test_line_offsets_match_known_values():
    """`gB` is 16, `D` is -1, and a segment of one number has no source."""
    source_map = json.dumps({"sources": ["a", "b"], "mappings": "AAAA,gBAEA,C;;ECDA,EDAI"})
    offsets = compute_line_offsets("😀" + "x" * 18 + "\n\nabcdef", source_map)
    assert offsets == {("a", 1): 0, ("a", 3): 16, ("b", 2): 24, ("a", 2): 26}


@pytest.mark.integration
def test_line_offsets_match_minified_esbuild_bundle(tmp_path):
    files = {
        "main.ts": """
            import { greet } from "./greet";
            interface Unused { name: string }
            console.info("😀 é");
            console.warn(greet);
            """,
        "greet.ts": """
            export function greet(name: string): void {
              // A comment has no code.
              throw new Error(name);
            }
            """,
    }
    write_tree(build_file_tree(files), tmp_path)
    esbuild = (
        install_app(catalog.get_app("teamchat")).runtime.directory
        / "node_modules/esbuild/bin/esbuild"
    )
    options = [
        "--bundle",
        "--minify-whitespace",
        "--charset=utf8",
        "--sourcemap",
        "--outfile=out.js",
    ]
    subprocess.run([esbuild, "main.ts", *options], cwd=tmp_path, check=True)
    bundle = (tmp_path / "out.js").read_text()
    offsets = compute_line_offsets(bundle, (tmp_path / "out.js.map").read_text())
    expected = {
        ("greet.ts", 3): "throw new Error",
        ("main.ts", 3): "console.info",
        ("main.ts", 4): "console.warn",
    }
    for line, code in expected.items():
        assert bundle.encode("utf-16-le")[2 * offsets[line] :].decode("utf-16-le").startswith(code)
    assert ("greet.ts", 2) not in offsets and ("main.ts", 2) not in offsets
