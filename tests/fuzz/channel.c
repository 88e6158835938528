#include "heaps/recorded/channel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct stopped_process process = {0};
    if (channel_decode_state(data, size, &process) && process.layout.count)
        layout_area_after(&process.layout, size);
    stopped_process_release(&process);
    return 0;
}
