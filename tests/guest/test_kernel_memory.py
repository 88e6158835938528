"""Memory that only a whole system can be made to have: swap, huge pages, and a control group's dentries."""

import re

import pytest
from harness import under

STEP = 32 << 20


def run(guest, case, *properties):
    guest(f"rm -rf /srv/heap; systemd-run -q --wait {' '.join(f'-p {each}' for each in properties)} "
          f"/opt/mtrace/bin/mtracer run --quiet --dir /srv/heap /srv/resident {case}")
    return guest.json("diff /srv/heap"), guest("COLUMNS=250 mtracer diff /srv/heap")


def test_swap_is_growth(guest):
    guest("dd if=/dev/zero of=/srv/swap bs=1M count=100 status=none; chmod 600 /srv/swap; mkswap -q /srv/swap; swapon /srv/swap")
    diff, text = run(guest, "swap")
    guest("swapoff /srv/swap")
    assert diff["memory"]["swap_bytes"] == pytest.approx(STEP, rel=0.05) and under(diff, "swap_out", "resident_bytes") < STEP / 20
    assert re.search(r"does not explain.*swap \+3\d\.\d MB", text.splitlines()[1]) and "swap_out" in text


def test_huge_pages_are_counted_once(guest):
    diff, text = run(guest, "huge")
    assert diff["memory"]["huge_page_bytes"] >= STEP * 0.8 and under(diff, "take_huge_pages", "resident_bytes") == STEP
    assert "huge pages +" in text


def test_a_control_group_that_grows_by_dentries_alone(guest):
    diff, text = run(guest, "dentries", "MemoryMax=200M")
    bill = diff["cgroup"]
    assert bill["limit_bytes"] == 200 << 20 and bill["kernel_bytes"] > 60_000 * 150 and bill["kernel_bytes"] > bill["used_bytes"] * 0.7
    assert abs(diff["memory"]["rss_bytes"]) < 1e6
    assert re.match(r"control group \+1\d\.\d MB, to .* of its 209.7 MB limit: kernel memory \+.*meets the limit in", text.splitlines()[1])
