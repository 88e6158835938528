"""What a user gets: built from a git URL, packaged, unpacked elsewhere, and run without the build."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import PLAIN_BUILD, ROOT, check_massif, sh, until

AS_USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
BUILD_SECONDS = 600


def readme_block(heading):
    """The first shell block under one of the README's headings."""
    return re.search(rf"^#+ {heading}\n.*?^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M)[1]


def as_user(script, folder, **variables):
    return sh("bash", "-ec", script, cwd=folder, env={"PATH": "/usr/bin:/bin", "HOME": str(folder), **variables}, **AS_USER)


@pytest.fixture(scope="module")
def shop():
    """A folder that any user can reach, with the packages and three installations, and no source or build."""
    with tempfile.TemporaryDirectory() as name:
        shop = Path(name)
        shop.chmod(0o777)
        origin, clone = shop / "origin", shop / "mtrace"
        shutil.copytree(ROOT, origin, ignore=lambda folder, names: [
            name for name in names if name in (".git", "node_modules") or (Path(folder) == ROOT and name.startswith("build"))])
        sh("bash", "-ec", "git init -q; git add -A; git -c user.name=test -c user.email=test@localhost commit -qm all", cwd=origin)
        sh("git", "clone", "-q", f"file://{origin}", clone)
        first, tests = (line.split("#")[0].strip() for line in readme_block("mtrace").splitlines())
        assert f"/../{tests}" in (ROOT / ".ci/run").read_text()
        (shop / "demo.txt").write_text(sh("bash", "-ec", first, cwd=clone, timeout=BUILD_SECONDS).stdout)
        steps = [line for line in readme_block("Install").splitlines() if not line.startswith("sudo")]
        sh("bash", "-ec", "\n".join(steps), cwd=clone, timeout=BUILD_SECONDS)
        sh("cmake", "--install", "build", "--prefix", shop / "first-place", cwd=clone)
        (shop / "first-place").rename(shop / "installed")
        shutil.copy(next(clone.glob("build/mtrace_*.deb")), shop / "mtrace.deb")
        sh("dpkg-deb", "-x", shop / "mtrace.deb", shop / "deb")
        (shop / "tarball").mkdir()
        sh("tar", "xf", next(clone.glob("build/mtrace-*.tar.gz")), "--strip-components=1", "-C", shop / "tarball")
        sh("gcc", "-O2", "-g", clone / "examples/service.c", "-o", shop / "service")
        shutil.rmtree(origin)
        shutil.rmtree(clone)
        yield shop


# The README's own lines. The service gets its requests where they sleep, and each signal waits as a person would.
MAIN_JOB = """
mkfifo requests; exec 9<>requests
sleep() { echo >&9; until [ -s replies ]; do command sleep 0.02; done; }
kill() {
    until mtracer ps --json | grep -q "mtrace.service.$2"; do command sleep 0.02; done
    builtin kill "$@"
    until [ -e mtrace.service.$2/000$((taken + 1)).massif ]; do command sleep 0.02; done
    taken=$((taken + 1))
}
""" + readme_block("Use").replace("./app &", "../service <requests >replies 9<&- &").replace("mtrace.app", "mtrace.service") + """
exec 9<&-; wait $!
mtracer run ../service </dev/null
"""


def work_folder(shop):
    folder = Path(tempfile.mkdtemp(dir=shop))
    folder.chmod(0o777)
    return folder


def leak_is_first(text):
    return re.search(r"live heap \+.*\n(mainly .*\n)?.*where\n.* open_session \(service.c:\d+\)", text)


@pytest.mark.xdist_group("package")
class TestPackage:
    def test_the_demo_prints_what_the_readme_shows(self, shop):
        shown = re.findall(r"blocks  (?:where|held by)\n(.*\n)", (ROOT / "README.md").read_text())
        assert len(shown) == 2 and all(row in (shop / "demo.txt").read_text() for row in shown)

    def test_the_tarball_needs_no_library_but_the_programs_own_libc(self, shop):
        needs = {path.name: set(re.findall(r"NEEDED +(\S+)", sh("objdump", "-p", path).stdout))
                 for folder in ("bin", "lib", "libexec/mtrace") for path in (shop / "tarball" / folder).glob("*") if path.is_file()}
        assert needs["mtracer"] == needs["mtrace-collector"] == set()
        assert needs["libmtrace.so"] <= {"libc.so.6", "libdl.so.2", "libpthread.so.0", "ld-linux-x86-64.so.2"}
        assert as_user(f"{shop}/tarball/bin/mtracer run ../service </dev/null; mkfifo url; {shop}/tarball/bin/mtracer serve . >url & read line <url; "
                       "rest=${line##*:}; exec 3<>/dev/tcp/127.0.0.1/${rest%%/*}; "
                       "printf 'GET /%smetrics HTTP/1.0\\r\\n\\r\\n' ${rest#*/} >&3; cat <&3; kill $!",
                       work_folder(shop)).stdout.count("mtrace_live_bytes{") == 1

    @pytest.mark.parametrize("prefix", ["installed", "tarball", "deb/usr"])
    def test_an_ordinary_user_runs_the_main_job_wherever_it_lies(self, shop, prefix):
        folder = work_folder(shop)
        result = as_user(MAIN_JOB, folder, PATH=f"{shop / prefix}/bin:/usr/bin:/bin", LD_LIBRARY_PATH=str(shop / prefix / "lib"))
        assert leak_is_first(result.stdout) and "unreachable" in result.stdout and "live heap" in result.stderr
        assert "open_session" in (folder / "heap.html").read_text()
        assert len(list(folder.glob("mtrace.service.*/exit.snap"))) == 2
        check_massif(next(folder.glob("mtrace.service.*/0002.massif")))

    def test_after_dpkg_the_bare_name_is_enough(self, shop):
        layers = work_folder(shop)
        mounts = f"mount -t tmpfs none {layers}; " + "".join(
            f"mkdir {layers}/{n} {layers}/{n}w; mount -t overlay none -o lowerdir={path},upperdir={layers}/{n},workdir={layers}/{n}w {path}; "
            for n, path in enumerate(["/usr", "/etc", "/var"]))
        if sh("unshare", "-m", "sh", "-ec", mounts, check=False).returncode:
            pytest.skip("cannot mount a private overlay to install into")
        result = sh("unshare", "-m", "sh", "-ec", mounts + f"dpkg -i {shop}/mtrace.deb; "
                    'setpriv --reuid 65534 --regid 65534 --clear-groups bash -ec "$0"', MAIN_JOB,
                    cwd=work_folder(shop), env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        assert leak_is_first(result.stdout)

    def test_the_deb_names_its_libraries_and_lies_where_the_loader_looks(self, shop):
        assert all(name in sh("dpkg-deb", "-f", shop / "mtrace.deb", "Depends").stdout for name in ("libdw1", "libzstd1", "libunwind8"))
        folder = "/" + str(next((shop / "deb").rglob("libmtrace.so")).parent.relative_to(shop / "deb"))
        assert f"  {folder} (system search path)" in sh("ld.so", "--help").stdout

    def test_pkg_config_and_cmake_find_the_header_and_the_programs(self, shop):
        folder = work_folder(shop)
        (folder / "app.c").write_text("#include <mtrace.h>\nint main(void) { return mtrace_snapshot(0) != 1; }\n")
        (folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(mtrace 0.1 REQUIRED)\nenable_testing()\n"
            "add_executable(app app.c)\ntarget_link_libraries(app mtrace::mtrace)\n"
            "add_test(NAME traced COMMAND mtrace::mtracer run $<TARGET_FILE:app>)\n")
        as_user("gcc $(pkg-config --cflags --libs mtrace) app.c; LD_PRELOAD=$(pkg-config --variable=preload mtrace) ./a.out;"
                "cmake -B b && cmake --build b && ctest --test-dir b --no-tests=error", folder,
                PKG_CONFIG_PATH=str(shop / "tarball/lib/pkgconfig"), CMAKE_PREFIX_PATH=str(shop / "tarball"))
        assert "mtrace" not in sh("ldd", folder / "b/app").stdout and sh(folder / "b/app", check=False).returncode == 1

    def test_the_man_pages_are_clean_and_whole(self, shop):
        pages = {path.name: sh("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", path)
                 for path in (shop / "tarball/share/man").glob("*/*")}
        assert pages.keys() == {"mtracer.1", "libmtrace.7", "mtrace_snapshot.3"}
        assert [page.stderr for page in pages.values()] == [""] * 3
        assert all(word in pages["mtracer.1"].stdout for word in ("--fail-over SIZE", "MTRACE_SAMPLE", "mtracer html"))
        documented = (ROOT / "include/mtrace.h").read_text().split("how they work")[0]
        assert all(name in pages["mtrace_snapshot.3"].stdout for name in re.findall(r"(mtrace_\w+)\(", documented))


@pytest.mark.parametrize("shell, start", [
    ("bash --norc", "source {0}/mtracer.bash"),
    ("zsh -f", "fpath=({0} $fpath); autoload compinit; compinit -uD"),
])
def test_tab_completes_in_a_real_shell(tracer, shell, start):
    directory = tracer.directory(tracer.case("calls", "known_sizes").finish())
    waiting = tracer.case("calls", "wait_then_allocate").ready()
    environment = tracer.environment(PATH=f"{PLAIN_BUILD}:{os.environ['PATH']}", TERM="xterm")

    def tmux(*words):
        return sh("tmux", "-S", "tmux.sock", *words, cwd=tracer.folder, env=environment).stdout

    tmux("new-session", "-d", "-x", 200, shell)
    try:
        tmux("send-keys", start.format(ROOT / "packaging") + "; echo loa''ded", "Enter")
        until(lambda: "loaded" in tmux("capture-pane", "-p"))
        for typed, completed in [("di", "diff"), ("print --older", "print --older-than"), ("export -f ppr", "export -f pprof"),
                                 ("run --unwind ve", "run --unwind verify"), (f"print {directory.name} pe", f"print {directory.name} peak"),
                                 (f"snap {waiting.pid}", f"snap {waiting.pid} "), ("list tmux.so", "list tmux.sock")]:
            tmux("send-keys", "C-u", f"mtracer {typed}", "Tab", "#")
            until(lambda: re.search(rf"mtracer {re.escape(completed)} ?#", tmux("capture-pane", "-p")))
    finally:
        tmux("kill-server")
