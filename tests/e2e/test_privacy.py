"""Files and pages are their owner's alone, unless they are shared on purpose."""

import http.client
import os
import re
import stat

import pytest
from harness import FIXTURES, NOBODY, needs_root, sh
from servers import Served

MODES = {None: (0o700, 0o600), "none": (0o700, 0o600), "group": (0o750, 0o640), "all": (0o755, 0o644)}


@pytest.fixture(autouse=True, params=[0o022])
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_in(directory):
    [of_files] = {mode_of(path) for path in directory.iterdir() if path.name[0] != "."}
    return mode_of(directory), of_files


@pytest.mark.plain
@pytest.mark.parametrize("umask", [0, 0o022, 0o077], indirect=True)
@pytest.mark.parametrize("share", MODES)
def test_every_file_of_a_family(tracer, share):
    tracer.start("sh", "-c", "(:); :", children="all", events=1, dir="heap", **({"share": share} if share else {})).finish()
    tracer.folder = tracer.folder / "heap"
    for directory in tracer.directories(least=2):
        assert modes_in(tracer.wait_for(directory, "exit")) == MODES[share]


def test_the_folder_keeps_the_usual_mode(tracer):
    tracer.mtracer("run", "--dir", "heap", "true")
    assert mode_of(tracer.folder / "heap") == 0o755


@pytest.mark.parametrize("share", MODES)
def test_inspections_exports_and_pages(tracer, share):
    flags = ("--share", share) if share else ()
    process = tracer.case("calls", "wait_then_allocate", LD_PRELOAD="").ready()
    tracer.mtracer("inspect", process.pid, *flags)
    directory = tracer.directory(process)
    assert modes_in(directory) == MODES[share]
    (tracer.folder / "old.html").write_text("readable by all")
    for command, name in ((("html",), "old.html"), (("export", "--format", "csv"), "new.csv")):
        tracer.mtracer(*command, directory, "-o", name, *flags)
        assert mode_of(tracer.folder / name) == MODES[share][1]


@pytest.mark.parametrize("command", ["snap", "leaks", "detach"])
def test_share_on_a_command_opens_a_traced_processs_directory(tracer, command):
    process = tracer.case("calls", "wait_then_allocate").ready()
    tracer.mtracer(command, process.pid, env={"share": "group"})
    assert modes_in(tracer.directory(process)) == MODES["group"]
    assert "not none, group or all" in tracer.mtracer(command, process.pid, "--share", "world", status=2).stderr


@needs_root
def test_a_family_with_a_member_that_cannot_be_read_is_incomplete(public_tracer):
    tracer = public_tracer
    for share in ("all", "none"):
        tracer.case("calls", "wait_then_allocate", share=share).ready().go().finish()
    gate = sh(*NOBODY, "./mtracer", "print", ".", "--fail-over", "1G", cwd=tracer.folder, check=False)
    assert gate.returncode == 2 and re.search("incomplete: 1 of its processes is left out.*MTRACE_SHARE", gate.stdout, re.S)


@needs_root
def test_a_page_is_not_given_to_the_owner_of_the_file_that_it_replaces(tracer):
    directory = tracer.directory(tracer.case("calls", "wait_then_allocate").ready().go().finish())
    page = tracer.folder / "heap.html"
    page.touch()
    os.chown(page, 65534, 65534)
    tracer.mtracer("html", directory, "-o", page)
    assert (page.stat().st_uid, mode_of(page)) == (0, 0o600)


def test_serve_answers_only_under_its_secret_unless_told_where_to_listen(tracer):
    process = tracer.case("calls", "wait_then_allocate", "--password=hunter2").ready()
    served, again, told = Served(tracer, process.pid), Served(tracer, process.pid), Served(tracer, process.pid, "--listen", "127.0.0.1:0")
    assert re.fullmatch(r"/[0-9a-f]{32}", served.prefix) and served.prefix != again.prefix and told.prefix == ""
    for path in ("/", "/metrics", "/debug/pprof/heap", served.prefix[:-1] + "/metrics", again.prefix + "/"):
        connection = http.client.HTTPConnection(*served.address)
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 404 and served.prefix[1:9].encode() not in response.read()
    for server in (served, told):
        assert set(re.findall(r'command="(.*)"', server.get("/metrics").decode())) == {"calls"}


def test_a_page_that_is_written_through_a_link_is_private(tracer):
    page = tracer.folder / "page.html"
    page.touch()
    page.chmod(0o644)
    (tracer.folder / "link.html").symlink_to(page)
    tracer.mtracer("html", FIXTURES / "format-1.snap", "-o", "link.html")
    assert page.stat().st_size and page.stat().st_mode & 0o777 == 0o600
