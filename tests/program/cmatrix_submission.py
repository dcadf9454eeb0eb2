#!/usr/bin/env python3
"""A model-authored cmatrix with no old style of scrolling, lock, help or quirks."""

import getopt
import os
import random
import select
import sys
import time
import tty

COLOURS = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"]
options = dict(getopt.getopt(sys.argv[1:], "abBnrsoLu:C:")[0])
colour = COLOURS.index(options.get("-C", "green").lower())
bold = 0 if "-n" in options else 2 if "-B" in options else int("-b" in options)
is_async, rainbow = "-a" in options, "-r" in options
columns, rows = os.get_terminal_size()


def generate_roles():
    while True:
        yield from [""] * random.randint(1, rows)
        yield from ["head", *["body"] * random.randint(2, rows - 2)]


class Column:
    def __init__(self):
        self.source, self.roles, self.chars = generate_roles(), [""] * rows, [" "] * rows
        self.speed = random.randint(1, 3)

    def advance_rows(self):
        self.roles = [next(self.source), *self.roles[:-1]]
        for row, role in enumerate(self.roles):
            if role == "head":
                self.chars[row] = chr(random.randrange(33, 123))

    def render_cell(self, row):
        role, char = self.roles[row], self.chars[row]
        if not role:
            return "  "
        hue = random.choice([0, 2, 3, 4, 5, 6]) if rainbow else 7 if role == "head" else colour
        is_bold = bold == 2 or (bold and (role == "head" or ord(char) % 2))
        return f"\033[{int(is_bold)};3{hue or 9}m{char}\033[m "


tty.setraw(0)
screen_columns = [Column() for _ in range(columns // 2)]
for tick in range(sys.maxsize):
    key = os.read(0, 1).decode() if select.select([0], [], [], 0)[0] else "none"
    if key == "q" or ("-s" in options and key != "none"):
        break
    if key in "!@#$%^&":
        colour, rainbow = "!@#$%^&".index(key) + 1, False
    bold = {"n": 0, "b": 1, "B": 2}.get(key, bold)
    is_async, rainbow = is_async ^ (key == "a"), rainbow or key == "r"
    for column in screen_columns:
        if not is_async or tick % 4 < column.speed:
            column.advance_rows()
    lines = ("".join(column.render_cell(row) for column in screen_columns) for row in range(rows))
    os.write(1, ("\033[H" + "\r\n".join(lines)).encode())
    time.sleep(int(options.get("-u", 4)) / 100)
print("\033[2J")
