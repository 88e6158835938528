/* thread_state.h: what is needed to follow the stack of a stopped thread. */
#pragma once
#include "remote/registers.h"

struct thread_state {
    uint64_t pc, general[GENERAL_REGISTER_LIMIT];
};
