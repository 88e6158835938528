"""docs/finding-a-leak.md's commands, as they are written, but with minutes cut to moments."""

import os
import re
import shutil

import pytest
from harness import PROGRAMS, ROOT, children_of, line_of, needs_root, skip_without

GUIDE = (ROOT / "docs/finding-a-leak.md").read_text()
SECTIONS = {title: "".join(re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M))
            for title, text in re.findall(r"^#+ ([^\n]*)\n(.*?)(?=^#+ |\Z)", GUIDE, re.S | re.M) if "```sh" in text}
LINE = f"remember (growing.c:{line_of(PROGRAMS / 'growing.c', 'the leak')})"
# A pause lasts until the program is traced, and has had time for a few snapshots.
PRELUDE = """
sleep() { until mtracer ps | grep -q "$PWD"; do command sleep 0.05; done; command sleep $((1 + $1 / 200)); }
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
"""

pytestmark = pytest.mark.plain


def follow(tracer, title, **variables):
    script = PRELUDE + SECTIONS[title].replace("--every 1m", "--every 300ms")
    path = f"{tracer.build}:/usr/bin:{os.environ['PATH']}"
    return tracer.start("bash", "-ec", "".join(f"export {name}={value}\n" for name, value in variables.items()) + script, LD_PRELOAD="",
                        PATH=path).finish().output


def last_rows(output, heading):
    return re.findall(rf"  {heading}\n(.*)", output)[-1]


@pytest.fixture
def app(tracer):
    return shutil.copy(tracer.compile("growing.c"), tracer.folder / "app")


def test_every_section_with_commands_is_followed_here():
    assert list(SECTIONS) == ["You can restart it", "It has already grown", "It is Python", "It is in a container",
                              "It is a master with workers", "Is it a leak or a cache?"]


def test_you_can_restart_it(tracer, app):
    output = follow(tracer, "You can restart it")
    assert LINE in last_rows(output, "where") and re.search(r"\+.* history \(growing.c", last_rows(output, "held by"))


def test_it_has_already_grown(tracer, app):
    output = follow(tracer, "It has already grown", pid=tracer.start(app, "1", LD_PRELOAD="").ready().pid)
    assert "history (growing.c" in last_rows(output, "held by") and LINE in last_rows(output, "where")


def test_it_is_python(tracer):
    (tracer.folder / "app.py").write_text("import time\nkept = None\nwhile True:\n    for _ in range(100):\n        kept = (kept, 1)\n    time.sleep(0.01)\n")
    assert "app.py:5" in last_rows(follow(tracer, "It is Python"), "where")


@needs_root
def test_it_is_in_a_container(tracer, app):
    skip_without("unshare", "-pfmn", "--mount-proc", "true")
    container = tracer.start("unshare", "-pfmn", "--mount-proc", app, "1", LD_PRELOAD="").ready()
    output = follow(tracer, "It is in a container", pid=children_of(container.pid)[0])
    assert LINE in last_rows(output, "where") and "history (growing.c" in last_rows(output, "held by")


def test_it_is_a_master_with_workers(tracer, app):
    output = follow(tracer, "It is a master with workers", WORKERS=3)
    assert re.search(rf"growing .*{re.escape(LINE)}", last_rows(output, "where")) and "4 processes" in output and "└ ./app" in output


def test_is_it_a_leak_or_a_cache(tracer, app):
    process = tracer.start(app, "1").ready()
    output = follow(tracer, "Is it a leak or a cache?", pid=process.pid, dir=tracer.directory(process))
    assert re.search(rf"growing .*{re.escape(LINE)}", output) and "remember" in (tracer.folder / "heap.html").read_text()
