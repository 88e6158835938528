"""The recipes of docs/services.md, as they are written there."""

import re

import pytest
from harness import ROOT, live, under

HEAP = "/var/lib/app-heap"
MAIN_PID = "$(systemctl show -p MainPID --value app)"
STAYS = "ExecStart=/srv/app daemonises not"


def recipes(heading):
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#+ [A-Z]|\Z)", (ROOT / "docs/services.md").read_text(), re.S | re.M)[1]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.S | re.M)


def start_service(guest, own_lines, *drop_ins):
    guest(f"""systemctl stop app 2>/dev/null || true; systemctl reset-failed; rm -rf {HEAP} /var/lib/private/app-heap
cat >/etc/systemd/system/app.service <<'END'
[Service]
ExecReload=/bin/kill -HUP $MAINPID
{chr(10).join(own_lines.split(", "))}
{"".join(drop_ins)}
END
systemctl daemon-reload; systemctl start app""")


def start_traced(guest, own_lines, *more):
    start_service(guest, own_lines, recipes("systemd")[0], *more)
    guest.until(f"mtracer ps | grep '^ *'{MAIN_PID}' '")
    return await_handler(guest, guest(f"echo {MAIN_PID}").strip())


def await_handler(guest, pid):
    guest.until(f"grep -q '^SigCgt.*[13579bdf]$' /proc/{pid}/status")
    return pid


def serve_one_request(guest, pid):
    guest(f"kill -HUP {pid}; sleep 1")


def test_the_guest_is_what_services_run_on(guest):
    assert guest("cat /proc/1/comm /proc/sys/kernel/yama/ptrace_scope; stat -fc %T /sys/fs/cgroup").split() == ["systemd", "1", "cgroup2fs"]


@pytest.mark.parametrize("sandbox", [
    "User=app", "User=app, PrivateNetwork=yes", "User=app, RestrictAddressFamilies=AF_INET", "User=app, PrivatePIDs=yes, TimeoutStopSec=1",
    "User=app, SystemCallFilter=@system-service",
    "DynamicUser=yes, PrivateNetwork=yes, ProtectProc=invisible, MemoryDenyWriteExecute=yes, SystemCallFilter=@system-service, "
    "SystemCallFilter=~@privileged @resources, RestrictAddressFamilies=AF_INET"])
def test_a_sandboxed_service_answers_every_command(guest, sandbox):
    pid = start_traced(guest, f"{STAYS}, {sandbox}")
    serve_one_request(guest, pid)
    output = guest(recipes("systemd")[1])
    assert re.search(r"1\.0 kB +1 +during \(cases.h:\d+\)", output) and re.search(r"600 B +3 .*lost \(", output)
    assert "during" in guest(f"mtracer top {pid} --count 1") and "kept" in guest(f"mtracer holders {pid}")
    assert "permission denied" in guest(f"setpriv --reuid other --regid other --clear-groups mtracer snap {pid}", status=2)
    if sandbox.startswith("User=app"):
        as_owner = "setpriv --reuid app --regid app --clear-groups mtracer"
        assert guest(f"{as_owner} snap {pid}").endswith(".massif\n")
        leaks = guest(f"{as_owner} leaks {pid} || true; {as_owner} snap {pid}")
        assert ("sandbox" if "SystemCallFilter" in sandbox else "600 B") in leaks


@pytest.mark.parametrize("own_lines, more", [("User=root", []), ("User=app", recipes("Type=forking"))], ids=["root", "user"])
def test_a_forking_service_keeps_its_main_pid_reloads_and_restarts(guest, own_lines, more):
    pid = start_traced(guest, f"Type=forking, ExecStart=/srv/app daemonises, Restart=on-failure, {own_lines}", *more)
    guest("systemctl reload app; sleep 1")
    report = guest.json(f'print "$(mtracer snap {pid})"')
    assert (live(report, "during"), live(report, "before")) == ((1000, 1), (77, 1)) and report["exact"]
    guest(f"kill -SEGV {pid}")
    guest.until(f"[[ {MAIN_PID} != 0 && {MAIN_PID} != {pid} ]]")
    assert guest.json(f"print {HEAP}/mtrace.app.{pid}")["name"] == "exit"
    assert guest("systemctl stop app; pgrep -c mtrace || true; ls /sys/fs/cgroup/system.slice | grep -c '^app' || true").split() == ["0", "0"]


@pytest.mark.parametrize("own_lines, more", [("User=app", []), ("KillMode=mixed", recipes("KillMode=mixed"))], ids=["default", "mixed"])
def test_a_service_that_dies_of_sigterm_has_its_exit_snapshot(guest, own_lines, more):
    pid = start_traced(guest, f"{STAYS}, {own_lines}", *more)
    serve_one_request(guest, pid)
    assert guest("systemctl stop app; systemctl show -p Result --value app") == "success\n"
    assert live(guest.json(f"print {HEAP}/mtrace.app.{pid} exit"), "during") == (1000, 1)


def test_attach_to_a_sandboxed_service(guest):
    start_service(guest, f"{STAYS}, DynamicUser=yes, PrivateNetwork=yes, SystemCallFilter=@system-service")
    guest.until(f"grep -qx app /proc/{MAIN_PID}/comm")
    pid = await_handler(guest, guest(f"echo {MAIN_PID}").strip())
    guest(f"mtracer attach --dir attached {pid}")
    serve_one_request(guest, pid)
    guest("systemctl stop app")
    assert live(guest.json(f"print attached/mtrace.app.{pid} exit"), "during") == (1000, 1)


def test_the_last_snapshot_before_an_oom_kill_is_fresh(guest):
    start_service(guest, "ExecStart=/srv/app grows, MemoryMax=200M, MemorySwapMax=0, OOMPolicy=kill", recipes("systemd")[0])
    guest.until("[[ $(systemctl show -p Result --value app) == oom-kill ]]")
    taken = [row for row in guest.json(f"list {HEAP}/mtrace.app.*")["snapshots"] if row.get("trigger") == "limit"]
    assert 2 <= len(taken) <= 6 and taken[-1]["live_bytes"] > 0.9 * (200 << 20)
    assert under(guest.json(f"print {HEAP}/mtrace.app.* {taken[-1]['name']}"), "during") > 0.9 * (200 << 20)


@pytest.fixture
def container(guest):
    guest("docker rm -af -t 0; rm -rf heap /var/tmp/heap")

    def pid():
        return await_handler(guest, guest("docker inspect -f '{{.State.Pid}}' app").strip())

    return pid


HARDENED = "docker run -d --name app --read-only --user 1234 --security-opt no-new-privileges image"


def with_a_request(recipe, pid):
    return re.sub(r"sleep \d+", f"kill -HUP {pid}; sleep 2", recipe)


def test_a_container_from_the_host(guest, container):
    guest(HARDENED)
    pid = container()
    assert "Seccomp:\t2" in guest(f"cat /proc/{pid}/status")
    output = guest(with_a_request(recipes("From the host")[0], pid))
    assert re.search(r"\+1\.0 kB +\+1 +during \(cases.h:\d+\)", output) and "kept" in output and "detached" in output
    guest(f"mtracer attach --dir heap {pid}")
    serve_one_request(guest, pid)
    assert [row["pid"] for row in guest.json("ps")["processes"] if "/bin/app" in row["command"]] == [int(pid)]
    assert under(guest.json(f"leaks {pid}"), "lost", "unreachable_bytes") == 600 and "during" in guest(f"mtracer top {pid} --count 1")
    guest("docker rm -f -t 0 app")
    assert live(guest.json(f"print heap/mtrace.app.{pid} exit"), "during") == (1000, 1)


def test_a_container_from_a_second_one(guest, container):
    guest(HARDENED)
    container()
    start, commands = recipes("From a second container")
    guest(f"cat >commands <<'END'\nset -e\n{with_a_request(commands, 1)}END")
    output = guest(start.replace("-it", "-i").rstrip() + " <commands")
    assert re.search(r"\+1\.0 kB +\+1 +during \(cases.h:\d+\)", output) and re.search(r"600 B +3 .*lost \(", output) and "detached" in output


def test_a_preloaded_container_with_health_checks(guest, container):
    output = guest(recipes("Preloading a whole container")[0])
    pid = container()
    guest("for check in 1 2 3 4 5; do docker exec app sh -c '/bin/true; /bin/true'; done")
    serve_one_request(guest, pid)
    assert guest(f"ls heap; ps -o stat= --ppid {pid} | grep -c Z || true").split() == ["mtrace.app.1", "0"]
    output = guest(recipes("Preloading a whole container")[1])
    assert "/root/heap/mtrace.app.1/0001.massif" in output and re.search(r"1\.0 kB +1 +during", output)
    assert guest.json(f"leaks {pid}")["totals"]["unreachable_bytes"] == 600
