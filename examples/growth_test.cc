// A unit test that fails when memory grows. It passes; with the argument "leaky" it fails.
//
//     c++ -g -Iinclude examples/growth_test.cc -o growth_test
//     mtracer run --quiet ./growth_test
#include <mtrace.h>

#include <cstdio>
#include <map>
#include <string>

namespace {
std::map<int, std::string> pending;

void handle(int request, bool is_leaky) {
    pending[request] = std::string(100, 'x');
    if (!is_leaky)
        pending.erase(request);
}
} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): that fails the test too
    bool is_leaky = argc > 1 && std::string(argv[1]) == "leaky";
    if (!mtrace_is_active()) {
        std::puts("skipped: run this under mtracer");
        return 77;
    }
    handle(0, is_leaky); // whatever is set up once is not growth
    mtrace_snapshot("before");
    long before = mtrace_live_bytes();
    for (int request = 1; request <= 1000; request++)
        handle(request, is_leaky);
    long growth = mtrace_live_bytes() - before;
    if (growth > 0) {
        mtrace_snapshot("after");
        std::printf("FAILED: the heap grew by %ld bytes; `mtracer diff` shows where\n", growth);
        return 1;
    }
    std::puts("passed");
    return 0;
}
