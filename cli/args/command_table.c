#include "cli/command.h"

#include "base/text.h"

const struct option_row option_table[OPTION_COUNT] = {
    [OPTION_JSON] = {.name = "json", .help = "print JSON, with nothing cut or folded"},
    [OPTION_TREE] = {.name = "tree", .help = "a tree, from the allocator outward"},
    [OPTION_TOP_DOWN] = {.name = "top-down", .help = "a tree, from main inward"},
    [OPTION_BY] = {.name = "by",
                   .operand = "WHAT",
                   .help = "one row for each function, file, module, thread or process; or, from a "
                           "scan, for each holder, type or size"},
    [OPTION_METRIC] = {.name = "metric",
                       .operand = "FIGURE",
                       .help =
                           "rank by live_bytes (default), live_blocks, allocated_bytes, "
                           "allocated_blocks (calls), freed_bytes, freed_blocks, temporary_blocks, "
                           "mapped_bytes, resident_bytes, private_bytes, copied_bytes, "
                           "pinned_bytes or unreachable_bytes"},
    [OPTION_THRESHOLD] = {.name = "threshold",
                          .operand = "SIZE",
                          .help = "hide what is smaller, such as 64K or 0.5%"},
    [OPTION_DEPTH] = {.name = "depth",
                      .operand = "N",
                      .help = "show N frames of each path, and merge the rest"},
    [OPTION_TOP] = {.name = "top",
                    .letter = 'n',
                    .operand = "N",
                    .help = "show the N largest paths; 0 shows all"},
    [OPTION_FOCUS] = {.name = "focus",
                      .operand = "PATTERN",
                      .help = "keep only stacks with a matching function, file or module"},
    [OPTION_IGNORE] = {.name = "ignore", .operand = "PATTERN", .help = "leave out such stacks"},
    [OPTION_ALLOC_FN] = {.name = "alloc-fn",
                         .operand = "NAME",
                         .help = "treat this function as an allocator: paths start at its caller"},
    [OPTION_SUPPRESSIONS] = {.name = "suppressions",
                             .operand = "FILE",
                             .help = "leave out the stacks that match this file's patterns"},
    [OPTION_FULL] = {.name = "full",
                     .help = "keep wrappers, standard libraries and whole template names"},
    [OPTION_NEW] = {.name = "new",
                    .help =
                        "the blocks allocated between the two and still live, whatever was freed"},
    [OPTION_OLDER_THAN] = {.name = "older-than",
                           .operand = "TIME",
                           .help = "only blocks that have lived this long, such as 10m"},
    [OPTION_HEAP] = {.name = "heap",
                     .operand = "NAME",
                     .help =
                         "a heap that the program reports through mtrace.h, in place of malloc's"},
    [OPTION_HISTOGRAMS] = {.name = "histograms",
                           .help = "each path's allocations by size, and its frees by lifetime"},
    [OPTION_FAIL_OVER] = {.name = "fail-over",
                          .operand = "SIZE",
                          .help = "exit with status 1 if the total is over SIZE"},
    [OPTION_ALLOW_INCOMPLETE] =
        {.name = "allow-incomplete",
         .help = "with --fail-over, judge the figures even if they are incomplete"},
    [OPTION_FAMILY] = {.name = "tree",
                       .help = "also every descendant (but for `why`, every traced one)"},
    [OPTION_LABEL] = {.name = "label",
                      .operand = "TEXT",
                      .help = "a label to show and select the snapshot by"},
    [OPTION_FORMAT] = {.name = "format",
                       .letter = 'f',
                       .operand = "FORMAT",
                       .help = "massif, xtree, callgrind, pprof, folded, dot or csv"},
    [OPTION_OUTPUT] = {.name = "output",
                       .letter = 'o',
                       .operand = "FILE",
                       .help = "write to this file"},
    [OPTION_SHARE] = {.name = "share",
                      .operand = "WHO",
                      .help = "who else may read the files: none (default), group or all"},
    [OPTION_AT] = {.name = "at",
                   .operand = "TIME",
                   .help = "rebuild the heap at this time, or at exit, from the event log"},
    [OPTION_FORCE] = {.name = "force", .help = "even if the process has a seccomp filter"},
    [OPTION_INTERVAL] = {.name = "interval",
                         .operand = "TIME",
                         .help = "between updates (default 1s)"},
    [OPTION_UPDATES] = {.name = "count", .operand = "N", .help = "stop after N updates"},
    [OPTION_FROM] = {.name = "from",
                     .operand = "TIME",
                     .help = "only events at or after this time, such as 90s"},
    [OPTION_TO] = {.name = "to", .operand = "TIME", .help = "only events up to this time"},
    [OPTION_MIN_SIZE] = {.name = "min-size",
                         .operand = "SIZE",
                         .help = "only blocks of at least this size"},
    [OPTION_MAX_SIZE] = {.name = "max-size",
                         .operand = "SIZE",
                         .help = "only blocks of at most this size"},
    [OPTION_THREAD] = {.name = "thread",
                       .operand = "THREAD",
                       .help = "only a thread's events, by id or by name"},
    [OPTION_FUNCTION] = {.name = "function", .operand = "PATTERN", .help = "the same as --focus"},
    [OPTION_UNFREED] = {.name = "never-freed",
                        .help = "only the allocations whose blocks were never freed"},
    [OPTION_FOLLOW] = {.name = "follow",
                       .letter = 'f',
                       .help = "wait for more events, until the process ends"},
    [OPTION_LISTEN] = {.name = "listen",
                       .operand = "ADDRESS:PORT",
                       .help =
                           "where to listen, for anyone who can connect (default: a free port of "
                           "127.0.0.1, under a secret path)"},
    [OPTION_FOR] = {.name = "for",
                    .operand = "TIME",
                    .help = "how long to watch (default 30s); 0 is one look"},
    [OPTION_ATTACH] = {.name = "attach",
                       .help = "also trace the process for that time, which gives lines"},
    [OPTION_SOURCE] = {.name = "source",
                       .help = "put the lines of source round each frame in the page"},
    [OPTION_SOURCE_DIR] = {.name = "source-dir",
                           .operand = "DIR",
                           .help = "look for source files under DIR, if they have moved"},
    [OPTION_RUNTIME_FLAGS] =
        {.name = "runtime-flags",
         .help = "give Node, Java or .NET behind a wrapper the flags that name its functions"},
    [OPTION_NO_RUNTIME_FLAGS] = {.name = "no-runtime-flags",
                                 .help = "add no such flags, even if the program is one of those"},
    [OPTION_GLIBC] = {.name = "glibc",
                      .help = "also find lines inside glibc, which tracing leaves out"},
    [OPTION_DEBUGINFOD] = {.name = "debuginfod",
                           .help = "also ask the servers in DEBUGINFOD_URLS for debug files"},
    [OPTION_DIR] = {.name = "dir",
                    .operand = "DIR",
                    .help = "where the snapshot of a process that is not traced goes"},
    [OPTION_DEBUG_DIR] = {.name = "debug-dir",
                          .operand = "DIR",
                          .help = "look for debug files anywhere under DIR"},
    [OPTION_SYSROOT] = {.name = "sysroot",
                        .operand = "DIR",
                        .help = "look for the program's files under DIR, as if it were /"},
};

#define FILTERS                                                                                    \
    (ACCEPTS(FOCUS) | ACCEPTS(IGNORE) | ACCEPTS(ALLOC_FN) | ACCEPTS(SUPPRESSIONS) |                \
     ACCEPTS(DEPTH) | ACCEPTS(FULL))
#define RANKING (FILTERS | ACCEPTS(JSON) | ACCEPTS(BY) | ACCEPTS(THRESHOLD) | ACCEPTS(TOP))
#define GATE (ACCEPTS(FAIL_OVER) | ACCEPTS(ALLOW_INCOMPLETE))
#define SCANS                                                                                      \
    (RANKING | ACCEPTS(TREE) | ACCEPTS(TOP_DOWN) | GATE | ACCEPTS(LABEL) | ACCEPTS(DIR) |          \
     ACCEPTS(SHARE))
#define VIEWS                                                                                      \
    (RANKING | ACCEPTS(TREE) | ACCEPTS(TOP_DOWN) | ACCEPTS(METRIC) | GATE | ACCEPTS(HEAP) |        \
     ACCEPTS(HISTOGRAMS))

const struct command command_table[] = {
    {.name = "why",
     .group = GROUP_START,
     .usage = "[OPTIONS] PID | CORE | SOURCE",
     .summary = "Say why a process's memory is high or growing",
     .examples = "mtracer why 4100\n"
                 "mtracer why 4100 --attach --for 2m\n"
                 "mtracer why --tree $(pgrep -o gunicorn)\n"
                 "mtracer why core.4100\n",
     .options = ACCEPTS(FOR) | ACCEPTS(ATTACH) | ACCEPTS(FAMILY) | ACCEPTS(DIR) | ACCEPTS(JSON) |
                ACCEPTS(SOURCE_DIR) | ACCEPTS(DEBUG_DIR) | ACCEPTS(SYSROOT),
     .takes_traced_pid = true,
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = why_main},
    {.name = "run",
     .group = GROUP_TRACE,
     .usage = "[OPTIONS] [--] PROGRAM [ARGUMENTS...]",
     .summary = "Trace a program, and end with a summary",
     .examples = "mtracer run ./app --port 8080\n"
                 "mtracer run --every 10m --dir /var/tmp -- ./app\n"
                 "mtracer run --leaks --fail-over 0 ./unit-tests\n",
     .options = ACCEPTS(FOCUS) | ACCEPTS(IGNORE) | ACCEPTS(SUPPRESSIONS) | GATE |
                ACCEPTS(RUNTIME_FLAGS) | ACCEPTS(NO_RUNTIME_FLAGS),
     .takes_settings = true,
     .runs_program = true,
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = run_main},
    {.name = "ps",
     .group = GROUP_TRACE,
     .usage = "",
     .summary = "List traced processes as a tree, with their heaps, RSS and growth",
     .examples = "mtracer ps\n",
     .options = ACCEPTS(JSON),
     .run = ps_main},
    {.name = "snap",
     .group = GROUP_TRACE,
     .usage = "PID",
     .takes_traced_pid = true,
     .summary = "Take a snapshot with no signal, and print its path",
     .examples = "mtracer snap 4100\n"
                 "mtracer snap --tree --label warm 4100\n",
     .options = ACCEPTS(FAMILY) | ACCEPTS(LABEL) | ACCEPTS(SHARE),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = snap_main},
    {.name = "pause",
     .group = GROUP_TRACE,
     .usage = "PID",
     .takes_traced_pid = true,
     .summary = "Stop recording new blocks; frees of known ones still count",
     .examples = "mtracer pause 4100\n",
     .options = ACCEPTS(FAMILY),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = pause_main},
    {.name = "resume",
     .group = GROUP_TRACE,
     .usage = "PID",
     .takes_traced_pid = true,
     .summary = "Record new blocks again",
     .examples = "mtracer resume 4100   # started with MTRACE_PAUSED=1, and warm by now\n",
     .options = ACCEPTS(FAMILY),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = resume_main},
    {.name = "attach",
     .group = GROUP_TRACE,
     .usage = "[OPTIONS] PID",
     .summary = "Start tracing a running process",
     .examples = "mtracer attach 4100\n"
                 "mtracer attach --every 1m --dir /var/tmp 4100\n",
     .options = ACCEPTS(FORCE),
     .takes_settings = true,
     .fewest_operands = 1,
     .most_operands = 1,
     .run = attach_main},
    {.name = "detach",
     .group = GROUP_TRACE,
     .usage = "PID",
     .takes_traced_pid = true,
     .summary = "Write the exit snapshot, and stop tracing a process",
     .examples = "mtracer detach 4100\n",
     .options = ACCEPTS(SHARE),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = detach_main},
    {.name = "top",
     .group = GROUP_LOOK_INSIDE,
     .usage = "PID",
     .takes_traced_pid = true,
     .summary = "Watch the heap of a running process",
     .examples = "mtracer top 4100\n"
                 "mtracer top 4100 --interval 10s >> heap.log\n",
     .options = FILTERS | ACCEPTS(TOP) | ACCEPTS(INTERVAL) | ACCEPTS(UPDATES),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = top_main},
    {.name = "leaks",
     .group = GROUP_LOOK_INSIDE,
     .usage = "PID | SOURCE [SNAPSHOT]",
     .takes_traced_pid = true,
     .takes_snapshots = true,
     .summary = "Find the blocks that nothing points to, in a running process",
     .examples = "mtracer leaks 4100\n"
                 "mtracer leaks 4100 --suppressions known.supp --fail-over 0\n"
                 "mtracer leaks mtrace.app.4100 exit   # a scan made earlier\n",
     .options = SCANS,
     .fewest_operands = 1,
     .most_operands = 2,
     .run = leaks_main},
    {.name = "holders",
     .group = GROUP_LOOK_INSIDE,
     .usage = "PID | SOURCE [SNAPSHOT]",
     .takes_traced_pid = true,
     .takes_snapshots = true,
     .summary = "Show which variables keep the heap of a running process alive",
     .examples = "mtracer holders 4100\n"
                 "mtracer holders 4100 --focus make_session   # who holds what that made\n"
                 "mtracer holders mtrace.app.4100 --tree      # the last scan again\n"
                 "mtracer diff mtrace.app.4100 --by holder    # between the last two scans\n",
     .options = SCANS,
     .fewest_operands = 1,
     .most_operands = 2,
     .run = holders_main},
    {.name = "inspect",
     .group = GROUP_LOOK_INSIDE,
     .usage = "PID | CORE | SOURCE [SNAPSHOT]",
     .takes_snapshots = true,
     .summary = "Say what the memory of any process is, or of a core file",
     .examples = "mtracer inspect 4100                     # loads nothing into it\n"
                 "mtracer inspect core.4100.zst --sysroot /srv/image\n"
                 "mtracer diff mtrace.app.4100             # between the last two inspections\n",
     .options = SCANS | ACCEPTS(DEBUG_DIR) | ACCEPTS(SYSROOT) | ACCEPTS(DEBUGINFOD),
     .fewest_operands = 1,
     .most_operands = 2,
     .run = inspect_main},
    {.name = "list",
     .group = GROUP_READ,
     .usage = "SOURCE",
     .summary = "List a source's snapshots, under a chart of the heap",
     .examples = "mtracer list mtrace.app.4100\n"
                 "mtracer list massif.out.77\n",
     .options = ACCEPTS(JSON),
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = list_main},
    {.name = "print",
     .group = GROUP_READ,
     .usage = "SOURCE [SNAPSHOT]",
     .takes_snapshots = true,
     .summary = "Show who allocated the heap in one snapshot; the last by default",
     .examples = "mtracer print mtrace.app.4100\n"
                 "mtracer print mtrace.app.4100 peak --tree\n"
                 "mtracer print mtrace.app.4100 --metric calls   # who calls malloc most\n"
                 "mtracer print mtrace.app.4100 --older-than 10m\n"
                 "mtracer print /var/tmp/heap --by process      # a whole family\n",
     .options = VIEWS | ACCEPTS(OLDER_THAN) | ACCEPTS(AT),
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = print_main},
    {.name = "diff",
     .group = GROUP_READ,
     .usage = "SOURCE [SNAPSHOT SNAPSHOT] | BEFORE [SNAPSHOT] AFTER [SNAPSHOT]",
     .takes_snapshots = true,
     .summary = "Show which call paths grew",
     .examples = "mtracer diff mtrace.app.4100                    # its last two snapshots\n"
                 "mtracer diff mtrace.app.4100 1 exit --tree\n"
                 "mtracer diff old-build/ new-build/ --fail-over 1M\n",
     .options = VIEWS | ACCEPTS(NEW),
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = diff_main},
    {.name = "trend",
     .group = GROUP_READ,
     .usage = "SOURCE | FILE FILE FILE...",
     .summary = "Follow each path across three or more snapshots",
     .examples = "mtracer trend mtrace.app.4100\n"
                 "mtracer trend /var/tmp/heap   # which worker grows, and what over them all\n"
                 "mtracer trend monday.massif tuesday.massif friday.massif\n",
     .options = RANKING | ACCEPTS(METRIC) | ACCEPTS(HEAP),
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = trend_main},
    {.name = "html",
     .group = GROUP_SHARE,
     .usage = "SOURCE [SOURCE] -o FILE",
     .summary = "Write one page that works offline; two sources are compared",
     .examples = "mtracer html mtrace.app.4100 -o heap.html\n"
                 "mtracer html massif.out.77 -o heap.html\n"
                 "mtracer html mtrace.app.4100 mtrace.app.5200 -o did-it-help.html\n",
     .options = FILTERS | ACCEPTS(OUTPUT) | ACCEPTS(SHARE) | ACCEPTS(SOURCE) | ACCEPTS(SOURCE_DIR),
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = html_main},
    {.name = "export",
     .group = GROUP_SHARE,
     .usage = "--format FORMAT SOURCE [SNAPSHOT [SNAPSHOT]]",
     .takes_snapshots = true,
     .summary = "Write a snapshot, or the change between two, for another tool",
     .examples = "mtracer export --format pprof mtrace.app.4100 -o heap.pb.gz\n"
                 "mtracer export --format folded mtrace.app.4100 1 2 | flamegraph.pl > grew.svg\n"
                 "mtracer export --format dot mtrace.app.4100 peak | dot -Tsvg > peak.svg\n",
     .options = FILTERS | ACCEPTS(BY) | ACCEPTS(FORMAT) | ACCEPTS(OUTPUT) | ACCEPTS(METRIC) |
                ACCEPTS(SHARE),
     .fewest_operands = 1,
     .most_operands = SIZE_MAX,
     .run = export_main},
    {.name = "serve",
     .group = GROUP_SHARE,
     .usage = "[PID... | SOURCE]",
     .takes_traced_pid = true,
     .summary = "Serve a live page, pprof profiles and Prometheus metrics over HTTP",
     .examples = "mtracer serve                   # every traced process, as they come and go\n"
                 "mtracer serve --tree 4100       # a master and its workers\n"
                 "mtracer serve /var/tmp/heap --listen 127.0.0.1:9400\n",
     .options = FILTERS | ACCEPTS(FAMILY) | ACCEPTS(LISTEN),
     .most_operands = SIZE_MAX,
     .run = serve_main},
    {.name = "events",
     .group = GROUP_READ,
     .usage = "SOURCE",
     .summary = "Print the event log, as text or JSON lines",
     .examples = "mtracer events mtrace.app.4100   # after: mtracer run --events ./app\n"
                 "mtracer events mtrace.app.4100 --from 60s --min-size 1M\n"
                 "mtracer events mtrace.app.4100 --never-freed --json\n",
     .options = FILTERS | ACCEPTS(JSON) | ACCEPTS(FROM) | ACCEPTS(TO) | ACCEPTS(MIN_SIZE) |
                ACCEPTS(MAX_SIZE) | ACCEPTS(THREAD) | ACCEPTS(FUNCTION) | ACCEPTS(UNFREED) |
                ACCEPTS(FOLLOW),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = events_main},
    {.name = "symbolize",
     .group = GROUP_READ,
     .usage = "SOURCE",
     .summary = "Resolve names again, from debug files found later",
     .examples = "mtracer symbolize mtrace.app.4100 --debug-dir build/\n"
                 "mtracer symbolize mtrace.app.4100 --sysroot /srv/image\n"
                 "mtracer symbolize mtrace.app.4100 --debuginfod\n",
     .options = ACCEPTS(DEBUG_DIR) | ACCEPTS(SYSROOT) | ACCEPTS(GLIBC) | ACCEPTS(DEBUGINFOD) |
                ACCEPTS(SHARE),
     .fewest_operands = 1,
     .most_operands = 1,
     .run = symbolize_main},
};
const size_t command_count = COUNT_OF(command_table);

bool command_accepts(const struct command *command, enum option option) {
    return command->options >> option & 1;
}

const struct command *command_named(const char *name) {
    for (size_t i = 0; i < command_count; i++)
        if (text_same(name, command_table[i].name))
            return &command_table[i];
    return NULL;
}
