/* The JVM. Its option keeps the frame pointers by which generated code is followed. */
#include "collector/process/runtimes/runtimes.h"

static bool advise_on_names(const struct runtime_facts *facts, struct snapshot *snapshot) {
    if (facts->has_perf_map && facts->has_option)
        return false;
    snapshot_add_message(snapshot, NOTE_RUNTIME,
                         "to see Java's methods, %suse `mtracer snap`; or run `jcmd %lld "
                         "Compiler.perfmap` before a snapshot, or give "
                         "it -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
                         facts->has_option ? "" : "start java with -XX:+PreserveFramePointer, and ",
                         (long long)snapshot->facts[FACT_PID]);
    return true;
}

const struct runtime java_runtime = {
    .title = "Java",
    .modules = (const char *const[]){"libjvm.so", NULL},
    .options = (const char *const[]){"+PreserveFramePointer", NULL},
    .advise_on_names = advise_on_names,
};
