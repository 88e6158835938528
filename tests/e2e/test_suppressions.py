"""Suppression files, with memcheck and LeakSanitizer as the judges."""

import os
import re

import pytest
from harness import memcheck, sh

ALL = 2047
RULES = [
    "fun:malloc fun:load_conf", "fun:load_conf", "fun:calloc fun:load_conf", "fun:realloc ... fun:main", "fun:malloc ... fun:main",
    "... fun:_ZN2db*", "fun:_Zn?m fun:_ZN2db8open_envEv", "fun:_Znwm fun:*open*", "fun:* fun:db::open_env*", "fun:*alloc fun:load_conf*",
    "fun:malloc fun:inlined fun:_ZN2db4PoolIiE4fillEv", "fun:malloc fun:_ZN2db4PoolIiE4fillEv", "fun:malloc fun:strdup fun:copy_name",
    "fun:malloc obj:*/libc.so* ... fun:main", "obj:* obj:*/suppressed fun:main", "fun:calloc src:suppressed.cc", "fun:malloc fun:load_con[f]",
    "match-leak-kinds:reachable fun:malloc fun:load_conf", "match-leak-kinds:possible,definite fun:malloc fun:load_conf",
    "match-leak-kinds:indirect fun:calloc ...", "match-leak-kinds:definite fun:calloc fun:make_child", "... fun:align_buffer ... fun:main",
]


# Versions of Valgrind show different frames for realloc(NULL) and posix_memalign, and ours stand for any of them.
EITHER_WAY = {"fun:realloc ... fun:main": 64, "fun:malloc ... fun:main": 64, "obj:* obj:*/suppressed fun:main": 256}


def block(rule):
    return "{\n  a rule\n  Memcheck:Leak\n" + "".join(f"  {line}\n" for line in rule.split()) + "}\n"


def scanned(tracer, program):
    return tracer.directory(tracer.start(program, leaks=1).finish())


def left(tracer, directory, text, kind="unreachable"):
    (tracer.folder / "rules").write_text(text)
    return sum(stack[f"{kind}_bytes"] for stack in tracer.json("leaks", directory, "--suppressions", "rules")["stacks"])


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_leaves_what_it_leaves_in_memcheck(tracer, rule):
    program = tracer.compile("suppressed.cc", "-O0")
    directory = scanned(tracer, program)
    direct, indirect = (left(tracer, directory, block(rule), f"{kind}_lost") for kind in ("directly", "indirectly"))
    judged = memcheck("--leak-check=full", f"--suppressions={tracer.folder}/rules", program)
    assert direct | (either := EITHER_WAY.get(rule, 0)) == judged["definitely"][0] | either
    # Memcheck still counts a suppressed parent's child, but reports it nowhere.
    assert indirect == (judged["indirectly"][0] if direct & 512 else 0)


SOURCES = {
    "fortran.f90": "module store\ncontains\nsubroutine fill()\ninteger, pointer :: p(:)\nallocate(p(100))\nnullify(p)\nend subroutine\nend module\n"
                   "program app\nuse store\ncall fill()\nend program\n",
    "thread.c": "#include <pthread.h>\n#include <stdlib.h>\nvoid *volatile sink;\nvoid *run(void *none) { sink = malloc(77); return sink = none; }\n"
                "int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0); }\n",
    "openmp.c": "#include <stdio.h>\n#include <stdlib.h>\nchar *volatile sink;\nint main(void) {\n#pragma omp parallel num_threads(2)\n"
                "sink = malloc(10);\nsize_t size = 0;\nsink = 0;\ngetline((char **)&sink, &size, stdin);\nsink = 0;\n}\n",
}


@pytest.mark.parametrize("source", ["suppressed.cc", *SOURCES])
def test_what_memcheck_generates_suppresses_every_leak(tracer, source):
    if source in SOURCES:
        (tracer.folder / source).write_text(SOURCES[source])
        sh("gfortran" if source.endswith("f90") else "gcc", "-g", "-fopenmp", source, "-o", "app", cwd=tracer.folder)
    program = tracer.folder / "app" if source in SOURCES else tracer.compile(source)
    generated = sh("valgrind", "-q", "--leak-check=full", "--gen-suppressions=all", program, input="\n").stderr
    directory = scanned(tracer, program)
    assert left(tracer, directory, "") > 0 and left(tracer, directory, re.sub(r"^==.*\n", "", generated, flags=re.M)) == 0
    tracer.mtracer("leaks", directory, "--suppressions", "rules", "--fail-over", 0)


@pytest.mark.parametrize("pattern", ["calloc", "realloc$", "operator new", "posix_memalign", "strdup", "db::open_*", "^load_conf$", "^open_env",
                                     "make_parent", "make_child", "tests/programs/", "load_con?"])
def test_a_pattern_leaves_what_it_leaves_in_leaksanitizer(tracer, pattern):
    ours = left(tracer, scanned(tracer, tracer.compile("suppressed.cc", "-O0")), f"leak:{pattern}\n")
    options = {"LSAN_OPTIONS": f"suppressions={tracer.folder}/rules:fast_unwind_on_malloc=0"}
    report = sh("setarch", "-R", tracer.compile("suppressed.cc", "-O0", "-fsanitize=leak"), env=os.environ | options, check=False).stderr
    assert "Suppressions used" in report or ours == ALL
    assert ours == sum(map(int, re.findall(r"irect leak of (\d+) byte", report)))


def test_a_plain_pattern_takes_only_its_own_stacks(tracer):
    directory = scanned(tracer, tracer.compile("suppressed.cc", "-O0"))
    assert [left(tracer, directory, pattern) for pattern in ("calloc\n", "make_chil?\n", "load_conf\n")] == [ALL, ALL - 1024, ALL - 24]


def test_a_difference_of_scans_leaves_out_a_suppressed_parents_child(tracer):
    before, after = scanned(tracer, tracer.compile("inlines.c")), scanned(tracer, tracer.compile("suppressed.cc", "-O0"))
    (tracer.folder / "rules").write_text(block("match-leak-kinds:definite fun:calloc fun:make_parent"))
    for sides, sign in (((before, after), 1), ((after, before), -1)):
        report = tracer.json("diff", *sides, "--metric", "unreachable", "--suppressions", "rules")
        assert report["hidden"]["suppressed"]["unreachable_bytes"] == sign * (512 + 1024)
