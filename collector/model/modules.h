/* modules.h: which module is loaded at which addresses. Empty when zeroed. */
#pragma once
#include "base/alloc.h"

struct loaded_module {
    uint64_t start, end, bias;
    uint32_t file; /* from 1, as process/module_files.h numbers them */
    bool is_shim;
};

struct modules {
    struct loaded_module *items; /* by address */
    size_t count, capacity;
};

/* Replaces whatever was loaded in that range. */
void modules_add(struct modules *modules, struct loaded_module module);
/* The module that holds `address`, or NULL. */
const struct loaded_module *modules_find(const struct modules *modules, uint64_t address);
