/* advice.h: what glibc's malloc keeps free, and how to make it give that back. */
#pragma once
#include "heaps/reader.h"

extern const struct heap_adviser glibc_adviser;
