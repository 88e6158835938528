/* .NET. Its generated code keeps frame pointers, and its option has it write a perf map. */
#include "collector/process/runtimes/runtimes.h"

static bool advise_on_names(const struct runtime_facts *facts, struct snapshot *snapshot) {
    if (facts->has_perf_map)
        return false;
    snapshot_add_message(snapshot, NOTE_RUNTIME,
                         "to see .NET's methods, start it with DOTNET_PerfMapEnabled=3 (1 before "
                         ".NET 8), or under `mtracer run`");
    return true;
}

const struct runtime dotnet_runtime = {
    .title = ".NET",
    .modules = (const char *const[]){"libcoreclr.so", NULL},
    .options = (const char *const[]){NULL},
    .advise_on_names = advise_on_names,
};
