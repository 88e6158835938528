"""Compares the holders of real programs with those of a run in which the allocator wipes stale words."""

import collections
import json

from incidents.scene import Incident, Scene

WIPING = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "MALLOC_CONF": "junk:true", "JE_MALLOC_CONF": "junk:true"}


def shares(scene: Scene) -> dict[str, float]:
    """Each root's percentage of the sure bytes, in the scene's last scan."""
    sure: collections.Counter[str] = collections.Counter()
    directory = max(scene.folder.glob("**/mtrace.*/0*.snap"), key=lambda path: path.stat().st_mtime).parent
    for row in json.loads(scene.mtracer("holders", directory, "--json"))["holders"]:
        if row["confidence"] == "sure":
            sure[row["root"]["name"]] += row["live_bytes"]
    return {root: 100 * size / sum(sure.values()) for root, size in sure.items()}


def largest_gap(incident: Incident, played: Scene) -> float:
    """In points of percentage."""
    with Scene(f"{incident.name}, wiped", **WIPING) as wiped:
        incident.look(wiped)
    plain, truth = shares(played), shares(wiped)
    return max(abs(plain.get(root, 0) - truth.get(root, 0)) for root in plain | truth)
