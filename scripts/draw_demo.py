#!/usr/bin/env python3
"""Runs `sedulo demo`, and draws what it prints for its goal as docs/demo.svg, the picture in the README.

The argument is the path of the sedulo program.
"""

import os
import re
import subprocess
import sys
import textwrap
from html import escape
from pathlib import Path

COLUMNS = 110
CELL_WIDTH, LINE_HEIGHT, MARGIN = 7.9, 17, 14
COLOURS = {"1": "#ffffff", "2": "#8b949e", "31": "#ff7b72", "32": "#56d364", "33": "#e3b341", "36": "#76e3ea"}
PLAIN = "#d0d7de"
STYLE = re.compile(r"\x1b\[([0-9;]*)m")


def goal_lines(program: str) -> list[str]:
    """Returns the demo's lines from the goal's command to its verdict."""
    environment = {**os.environ, "CLICOLOR_FORCE": "1", "TMPDIR": "/tmp"}
    environment.pop("NO_COLOR", None)
    ran = subprocess.run(
        [program, "demo"], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True
    )
    lines = ran.stdout.splitlines()
    first = next(number for number, line in enumerate(lines) if "$ sedulo goal" in line)
    last = next(number for number, line in enumerate(lines) if "done after" in line)
    return lines[first : last + 1]


def rows(line: str) -> list[tuple[str, str]]:
    """Breaks a long line between words, and gives each row the colour with which the line starts."""
    codes = [code for style in STYLE.findall(line) for code in style.split(";")]
    colour = next((COLOURS[code] for code in codes if code in COLOURS), PLAIN)
    return [(colour, row) for row in textwrap.wrap(STYLE.sub("", line), COLUMNS, subsequent_indent="    ") or [""]]


def draw(all_rows: list[tuple[str, str]]) -> str:
    width, height = round(COLUMNS * CELL_WIDTH) + 2 * MARGIN, len(all_rows) * LINE_HEIGHT + 2 * MARGIN
    texts = [
        f'<text x="{MARGIN}" y="{MARGIN + 13 + number * LINE_HEIGHT}" fill="{colour}" xml:space="preserve">{escape(text)}</text>'
        for number, (colour, text) in enumerate(all_rows)
        if text
    ]
    font = 'font-family="Menlo, Consolas, \'DejaVu Sans Mono\', monospace" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([opening, '<rect width="100%" height="100%" rx="8" fill="#161b22"/>', *texts, "</svg>\n"])


if __name__ == "__main__":
    picture = draw([row for line in goal_lines(sys.argv[1]) for row in rows(line)])
    (Path(__file__).parent.parent / "docs/demo.svg").write_text(picture, encoding="utf-8")
