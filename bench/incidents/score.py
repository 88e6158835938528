"""Grades a first screen. The rules are the same for every incident."""

import re
from collections.abc import Sequence

GRADES = ("right", "doubtful", "blind", "wrong")
ROW = re.compile(r" *([-+]?[\d.]+ [kMG]?B  |(growing|steady|fluctuating|shrinking|levelled) )")
DOUBT = re.compile("owner unsure")
ADMISSION = re.compile("warning: incomplete|does not explain|not seen|seen only as")


def lead_of(screen: str, row_count: int) -> str:
    """The lines down to the end of that many rows of the first table that is not of processes."""
    lines: list[str] = []
    rows, is_of_processes = 0, False
    for line in screen.splitlines():
        if line.endswith(("  process", "  where", "  held by")):
            is_of_processes = line.endswith("process")
        if ROW.match(line) and not is_of_processes:
            rows += 1
        if rows > row_count or (rows and not ROW.match(line) and not line.startswith(" ")):
            break
        lines.append(line.partition("also held by")[0])
    return "\n".join(lines)


def grade(screen: str, answer: Sequence[str]) -> str:
    """`answer` has a pattern for each of the leading rows, in any order. One that starts with ^ is of any other line."""
    of_rows = [pattern for pattern in answer if not pattern.startswith("^")]
    lead = lead_of(screen, max(len(of_rows), 1))
    is_found = all(re.search(pattern, lead if pattern in of_rows else screen, re.MULTILINE | re.DOTALL) for pattern in answer)
    if is_found:
        return "doubtful" if DOUBT.search(lead) else "right"
    return "blind" if ADMISSION.search(screen) or DOUBT.search(lead) else "wrong"
