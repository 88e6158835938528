/* Node. Its option gives interpreted functions native frames, which its perf map can name. */
#include "collector/process/runtimes/runtimes.h"

static bool advise_on_names(const struct runtime_facts *facts, struct snapshot *snapshot) {
    if (facts->has_perf_map && facts->has_option)
        return false;
    snapshot_add_message(snapshot, NOTE_RUNTIME,
                         "to see JavaScript's functions, start node with --perf-basic-prof "
                         "--interpreted-frames-native-stack");
    return true;
}

const struct runtime node_runtime = {
    .title = "Node",
    .modules = (const char *const[]){"node", "nodejs", "libnode.*", NULL},
    .options = (const char *const[]){"frames-native-stack", "frames_native_stack", NULL},
    .advise_on_names = advise_on_names,
};
