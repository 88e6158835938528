"""The scoreboard: how often the first screen names the cause of a known incident."""

import collections
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from incidents import heaps, holders, outside, runtimes, steady
from incidents.judge import largest_gap
from incidents.scene import FOLDER, Incident, Scene
from incidents.score import GRADES, grade

INCIDENTS = [*outside.INCIDENTS, *heaps.INCIDENTS, *holders.INCIDENTS, *runtimes.INCIDENTS, *steady.INCIDENTS]
AT_ONCE = 3  # they mostly sleep


def play(judges: bool, incident: Incident) -> str:
    missing = [program for program in incident.needs if not shutil.which(program)]
    if missing:
        return f"not run: it needs {missing[0]}"
    with Scene(incident.name) as scene:
        try:
            screen = incident.look(scene)
        except subprocess.CalledProcessError as error:
            return f"failed: {error.cmd}: {error.stderr}"
    (scene.folder / "screen.txt").write_text(screen)
    if judges and incident.is_judged:
        return f"{grade(screen, incident.answer):<10}roots' shares within {largest_gap(incident, scene):.1f} points of a wiped run's (target: 5)"
    return grade(screen, incident.answer)


def run_incidents(pattern: str, judges: bool) -> None:
    chosen = [incident for incident in INCIDENTS if re.search(pattern, incident.name)]
    tally: collections.Counter[str] = collections.Counter()
    for is_alone in (False, True):
        batch = [incident for incident in chosen if incident.is_alone == is_alone]
        with ThreadPoolExecutor(1 if is_alone else AT_ONCE) as pool:
            for incident, result in zip(batch, pool.map(partial(play, judges), batch)):
                print(f"{incident.name:<36}{result}", flush=True)
                tally[result.split()[0]] += 1
    print(", ".join(f"{tally[each]} {each}" for each in GRADES), f"of {len(chosen)}; the screens are in {FOLDER}")
