import fcntl
import functools
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "browser", "firefox")
from harness import PLAIN_BUILD, PROGRAMS, PYTHON, ROOT, SANITIZED_BUILD, Tracer, sh  # noqa: E402
from servers import Postgres  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "plain: uses the build without ASan, which cannot bear forks from threads or low limits")
    config.addinivalue_line(
        "markers", "alone: no other test runs meanwhile, since `mtracer ps` wakes every collector on the machine")


@pytest.fixture(autouse=True)
def turn(request, tmp_path_factory):
    """A readers-writer lock among xdist's workers. flock is not fair, so they queue for it at another."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if hasattr(request.config, "workerinput") else folder
    with open(folder / "running.lock", "w") as running:
        with open(folder / "queue.lock", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(running, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield
        fcntl.flock(running, fcntl.LOCK_UN)  # a forked child may still have the descriptor


@pytest.fixture(scope="session")
def compile_program(tmp_path_factory):
    @functools.cache
    def build(source, *flags, compiler=None, name=None):
        output = tmp_path_factory.mktemp("program") / (name or Path(source).stem)
        compiler = compiler or ("g++" if str(source).endswith(".cc") else "gcc")
        sh(compiler, "-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-fno-builtin", "-fno-optimize-sibling-calls", "-I", ROOT / "include",
           *(["-fno-ipa-icf"] if compiler == "gcc" else []), PROGRAMS / source, "-o", output, *flags,
           cwd=output.parent)
        return output

    return build


@pytest.fixture(scope="session")
def conda(tmp_path_factory):
    """Installs packages of conda-forge's, and gives their prefix."""
    @functools.cache
    def install(*packages):
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba, for conda-forge's packages")
        prefix = tmp_path_factory.mktemp("conda") / "prefix"
        sh("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages, timeout=600)
        return prefix

    return install


@pytest.fixture
def python(version, conda):
    if version == "debian":
        return PYTHON
    return conda(f"python-freethreading={version[:-1]}" if version.endswith("t") else f"python={version}") / "bin/python3"


@pytest.fixture
def tracer(request, tmp_path, compile_program):
    tracer = Tracer(PLAIN_BUILD if request.node.get_closest_marker("plain") else SANITIZED_BUILD,
                    tmp_path, compile_program)
    yield tracer
    tracer.close()


@pytest.fixture
def public_tracer(compile_program):
    """A tracer whose programs and folder any user can reach."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        folder.chmod(0o777)
        for program in ("libmtrace.so", "mtrace-collector", "mtracer"):
            shutil.copy(PLAIN_BUILD / program, folder)

        def compile_here(*arguments, **options):
            return Path(shutil.copy(compile_program(*arguments, **options), folder))

        tracer = Tracer(folder, folder, functools.cache(compile_here))
        yield tracer
        tracer.close()


@pytest.fixture(scope="session")
def chromium():
    from browser import Browser  # only the tests of the page need selenium
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium):
    yield chromium
    chromium.check()
    chromium.resize()


@pytest.fixture
def postgres(tracer):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        server = Postgres(tracer, home)
        yield server
        server.stop()
