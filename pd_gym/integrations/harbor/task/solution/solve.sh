#!/bin/sh
# Applies the gold patch with the agent's tools, and submits.
set -e
while read -r tool arguments; do
    printf %s "$arguments" | gym "$tool" -
done < "$(dirname "$0")/calls.txt"
