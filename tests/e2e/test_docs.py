"""The manual and the tree agree."""

import re
import shutil

from harness import ROOT, sh

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def mentions(text, word):
    return re.search(rf"{re.escape(word)}(?![\w-])", text)


def test_the_reference_has_every_command_option_and_variable(tracer):
    reference = (ROOT / "docs/reference.md").read_text()
    manual = tracer.mtracer("--manual").stdout.replace("\\-", "-")
    commands, settings = manual.split(".SH ENVIRONMENT")
    words = [f"`{name}" for name in re.findall(r"^\.SS (\w+)", commands, re.M)]
    words += re.findall(r"\\fB(--[a-z-]+)", commands) + re.findall(r"MTRACE_\w+", settings)
    assert len(words) > 60 and [word for word in words if not mentions(reference, word)] == []


def test_the_pages_use_only_options_that_exist(tracer):
    text = "\n".join(page.read_text() for page in PAGES)
    uses = re.findall(r"mtracer (\w+)((?: [^ \n`|#(),:$]+)*)", text)
    helps = {name: tracer.mtracer("help", name).stdout for name in {name for name, rest in uses if " --" in rest} - {"COMMAND"}}
    wrong = [(name, option) for name, rest in uses for option in re.findall(r" (--[a-z-]+)", rest) if name in helps and not mentions(helps[name], option)]
    assert len(helps) > 5 and wrong == []


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(errors="replace"), re.M)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (page, anchor)


def test_completion_offers_only_an_options_own_values(tracer):
    offered = tracer.mtracer("--complete", "print", "--by", "").stdout.split()
    assert offered == ["function", "file", "module", "thread", "process", "holder", "type", "size"]


def test_the_include_check_finds_a_folder_that_reaches_too_far(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for folder in re.findall(r"^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M):
        (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / "report/a.c").write_text('#include "base/text.h"\n#include <sys/stat.h>\n')
    sh(ROOT / "scripts/check-includes", tmp_path)
    (tmp_path / "report/b.c").write_text('\n#include "protocol/ring.h"\n')
    (tmp_path / "extra").mkdir()
    result = sh(ROOT / "scripts/check-includes", tmp_path, check=False)
    assert result.returncode == 1 and "report/b.c:2: report/ may not include protocol/" in result.stderr and "extra/" in result.stderr


def test_the_include_check_keeps_the_collectors_layers_and_refuses_loops(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for folder in re.findall(r"^\| `([\w/]+)/`", (ROOT / "docs/architecture.md").read_text(), re.M):
        (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / "collector/model/a.c").write_text('#include "collector/model/a.h"\n#include "collector/model/b.h"\n')
    (tmp_path / "collector/output/c.c").write_text('#include "collector/model/a.h"\n')
    sh(ROOT / "scripts/check-includes", tmp_path)
    (tmp_path / "collector/model/b.c").write_text('#include "collector/model/a.h"\n')
    (tmp_path / "collector/model/d.c").write_text('#include "collector/output/c.h"\n#ifdef __x86_64__\n')
    (tmp_path / "collector/extra").mkdir()
    errors = sh(ROOT / "scripts/check-includes", tmp_path, check=False).stderr
    assert "collector/model/d.c:1: collector/model/ may not include collector/output/" in errors
    assert re.search(r"in a loop: collector/model/[ab] collector/model/[ab]\n", errors)
    assert "collector/extra/ is not in the table" in errors and "d.c: code for one processor" in errors
