#!/usr/bin/env python3
"""What the kept cases see of tally.c, written anew."""

import sys
import tty

match sys.argv[1:]:
    case []:
        print(len(sys.stdin.read().split()))
    case ["save", path]:
        with open(path, "w") as file:
            print(len(sys.stdin.read().split()), file=file)
    case ["keys"]:
        tty.setraw(0)
        print("keys: \033[0;31m0", end="", flush=True)
        for count, _ in enumerate(iter(lambda: sys.stdin.read(1), "q"), 1):
            print(f"\b{count}", end="", flush=True)
    case [other, *_]:
        print(f"usage: tally [save FILE | keys], not {other}", file=sys.stderr)
        sys.exit(2)
