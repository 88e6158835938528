"""Signal handlers that allocate, jump or fork in the middle of a hook."""

import pytest
from harness import functions, live, under

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


@pytest.mark.parametrize("unwind, room", [("fast", 2048), ("libunwind", 8192), ("verify", 8192)])
@pytest.mark.parametrize("is_alternate", [False, True], ids=["same", "alternate"])
def test_a_handler_that_allocates_inside_a_hook_is_recorded(tracer, is_alternate, unwind, room):
    process = tracer.case("handlers", "timer", unwind=unwind, **({"ALTERNATE": room} if is_alternate else {}))
    report = tracer.exact_exit(process)
    rounds, handled = map(int, process.output.split())
    first = {name: sum(s["freed_blocks"] for s in report["stacks"] if functions(s)[0] == name) for name in ("during", "after")}
    assert first == {"during": rounds, "after": handled} and report["unknown_frees"] == 0


@pytest.mark.parametrize("flags", [(), NO_TABLES], ids=["tables", "none"])
def test_a_handler_inside_another_allocator_is_recorded_and_its_own_calls_are_not(tracer, flags):
    report = tracer.exact_exit(tracer.start(tracer.compile("handlers.c", *tracer.linked_with("layered.c", *flags)), "inside_the_allocator"))
    assert live(report, "allocate_in_several_ways") == (220, 4)
    assert (report["totals"]["live_bytes"], report["totals"]["allocated_blocks"], report["unknown_frees"]) == (2 * 4321 + 220, 11, 0)


def test_a_handler_there_that_cannot_be_unwound_is_admitted(tracer):
    report = tracer.snapshot(tracer.start(tracer.compile("handlers.c", *NO_TABLES, *tracer.linked_with("layered.c")), "inside_the_allocator").finish())
    assert not report["exact"] and report["lost_events"] > 0
    assert ["signal handler" in warning for warning in report["warnings"]] == [True]


def test_recording_goes_on_after_a_handler_jumps_out_of_the_allocator(tracer):
    report = tracer.exact_exit(tracer.start(tracer.compile("handlers.c", *tracer.linked_with("layered.c")), "jump_out_of_the_allocator"))
    assert live(report, "after") == (1000, 10)


@pytest.mark.plain
@pytest.mark.parametrize("link", [(), ("-Wl,--no-as-needed", "-ltcmalloc_minimal")], ids=["glibc", "tcmalloc"])
def test_the_child_of_a_handler_returns_into_the_hook_unharmed(tracer, link):
    process = tracer.start(tracer.compile("handlers.c", *link), "fork_anywhere", 150, children="all")
    assert under(tracer.exact_exit(process), "fork_anywhere") == 0
    children = tracer.descendants(process, least=150)
    assert len(children) >= 150
    for child in children:
        assert live(child, "fork_anywhere") == (1, 1) if child["exact"] else "signal handler forked" in child["warnings"][0]


@pytest.mark.plain
def test_so_does_one_that_is_not_traced(tracer):
    assert under(tracer.exact_exit(tracer.case("handlers", "fork_anywhere", 1000, children="none")), "fork_anywhere") == 0
