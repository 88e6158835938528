// Leaks of sizes that tell them apart, for suppression files to choose among.
#include <cstdlib>
#include <cstring>
#include <malloc.h>

static void *volatile sink;
#define OWN_FRAME __attribute__((noinline))

namespace db {
OWN_FRAME void open_env() {
    sink = new char[1];
}

OWN_FRAME void open_one() {
    sink = new short;
}

__attribute__((always_inline)) inline void inlined() {
    sink = malloc(4);
}

template <typename T> struct Pool {
    OWN_FRAME static void fill() {
        inlined();
    }
};
} // namespace db

extern "C" {
OWN_FRAME void load_conf() {
    sink = malloc(8);
}

OWN_FRAME void load_conf_extra() {
    sink = calloc(1, 16);
}

OWN_FRAME void copy_name() {
    sink = strdup("a name of 31 bytes, then a zero");
}

OWN_FRAME void start_buffer() {
    sink = nullptr;
    sink = realloc(sink, 64);
}

OWN_FRAME void grow_buffer() {
    sink = realloc(malloc(1), 128);
}

OWN_FRAME void align_buffer() {
    void *block = nullptr;
    sink = posix_memalign(&block, 64, 256) ? nullptr : block;
}

OWN_FRAME void *make_child() {
    return sink = calloc(1, 1024);
}

OWN_FRAME void make_parent() {
    void **parent = static_cast<void **>(sink = calloc(1, 512));
    *parent = make_child();
}
}

OWN_FRAME static void wipe_stack() {
    volatile char room[9000];
    for (volatile char &byte : room)
        byte = 0;
}

int main() {
    db::open_env();
    db::open_one();
    db::Pool<int>::fill();
    load_conf();
    load_conf_extra();
    copy_name();
    start_buffer();
    grow_buffer();
    align_buffer();
    make_parent();
    sink = nullptr;
    wipe_stack();
}
