// A threaded service with a cache that is still warming, a growing list, and dropped sessions.
#include <cstdio>
#include <cstring>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <unistd.h>

namespace {
struct Session {
    std::string token;
};

std::mutex lock;
// An int key would leave half of a stale pointer in its padding, which can keep a lost block.
auto &cache = *new std::unordered_map<long, std::string>;
auto &audit = *new std::list<long>;

__attribute__((noinline)) void cache_put(int key) {
    cache[key].assign(200, 'v');
}

__attribute__((noinline)) void log_request(int key) {
    audit.push_back(key);
}

__attribute__((noinline)) void open_session() {
    auto *session = new Session{std::string(99, 't')};
    asm volatile("" : : "r"(session) : "memory");
}

void serve(int first) {
    for (int key = first; key < first + 2000; key++) {
        std::lock_guard<std::mutex> held(lock);
        if (key % 20 == 0)
            open_session();
        cache_put(key);
        log_request(key);
    }
}
} // namespace

int main() {
    std::vector<std::thread> workers;
    workers.reserve(4);
    for (int i = 0; i < 4; i++)
        workers.emplace_back(serve, i * 2000);
    for (auto &worker : workers)
        worker.join();
    char byte;
    return write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0;
}
