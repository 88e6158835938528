#include "cli/serve/address.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    union address address, again;
    bool is_loopback = address_host_is_loopback(text);
    if (address_parse(text, &address, &(struct error){0})) {
        struct buffer written = {0};
        address_add(&written, &address);
        if (!address_parse(buffer_text(&written), &again, &(struct error){0}) ||
            address_is_loopback(&again) != is_loopback)
            abort();
        VEC_FREE(written);
    }
    free(text);
    return 0;
}
