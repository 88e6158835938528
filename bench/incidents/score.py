"""Grades the screen of `mtracer why`. The rules are the same for every incident."""

import re
from collections.abc import Sequence

GRADES = ("right", "doubtful", "blind", "wrong")
FINDING = re.compile(r"^\d+\. .*(?:\n  .*)*", re.MULTILINE)
DOUBT = re.compile("doubtful|owner unsure")
ADMISSION = re.compile("warning: incomplete|not seen|seen only as|watch it for longer")


def lead_of(screen: str, count: int) -> str:
    """That many findings, each on one line: of what grows, or if nothing does, of what the memory is."""
    if "nothing is growing." in screen:
        screen = screen.partition(" memory is")[2]
    return "\n".join(" ".join(finding.split()) for finding in FINDING.findall(screen)[:count])


def grade(screen: str, answer: Sequence[str]) -> str:
    """`answer` has a pattern for each of the leading findings, in any order. One that starts with ^ is of the whole screen."""
    of_findings = [pattern for pattern in answer if not pattern.startswith("^")]
    lead = lead_of(screen, max(len(of_findings), 1))
    if all(re.search(pattern, lead if pattern in of_findings else " ".join(screen.split())) for pattern in answer):
        return "doubtful" if of_findings and DOUBT.search(lead) else "right"
    return "blind" if ADMISSION.search(screen) or DOUBT.search(lead) else "wrong"
