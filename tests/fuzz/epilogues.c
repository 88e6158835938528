#include "epilogues/epilogues.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t at = 0; at < size && at < 16; at++) {
        struct epilogue found = epilogue_find(data, size, at);
        assert(found.outcome != EPILOGUE_FOUND || found.cfa_offset >= 0);
    }
    return 0;
}
