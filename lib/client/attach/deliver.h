/* deliver.h: has one of a process's threads load the shim, if need be, and carry out a request. */
#pragma once
#include "client/attach/outside.h"

#include <limits.h>

struct parcel {
    struct attach_request request;
    char shim[PATH_MAX];
};

struct delivery {
    struct target *target;
    struct parcel parcel;
    struct outside *outside; /* NULL unless the attach is from outside */
    bool is_forced;          /* in spite of a seccomp filter */
    /* The results: */
    struct attach_request answer;
    struct error unpatched; /* why its allocator's code was left as it is; else empty */
};

bool deliver(struct delivery *delivery, struct error *err);
