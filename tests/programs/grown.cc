// Grows at once. After each line from the test it replaces some responses, and only `journal`
// grows.
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

struct Base {
    virtual ~Base() = default;
};
struct Order : Base {
    char text[504] = {1};
};
struct Peer {
    std::shared_ptr<Peer> other;
    char text[1000] = {1};
};

std::map<long, std::string> responses;
std::vector<std::unique_ptr<Base>> orders;
std::vector<std::string> journal;

__attribute__((noinline)) static void replace_response(long key) {
    responses[key] = std::string(2016, 'y');
}

__attribute__((noinline)) static void lose_cycles() {
    for (int i = 0; i < 100; i++) {
        auto peer = std::make_shared<Peer>();
        peer->other = peer;
    }
}

static void serve() {
    std::map<int, std::string> sessions;
    for (int i = 0; i < 3000; i++) {
        sessions[i * 7 % 2000] = std::string(i % 700, 's');
        sessions.erase(i * 13 % 2000);
    }
    for (;;)
        pause();
}

// It starts a thread for each argument.
int main(int argc, char **) {
    while (--argc)
        std::thread(serve).detach();
    lose_cycles();
    journal.reserve(1000);
    for (long i = 0; i < 5000; i++)
        replace_response(i);
    for (int i = 0; i < 8000; i++)
        orders.push_back(std::make_unique<Order>());
    for (long round = 0; std::cout << "ready" << std::endl && std::cin.get() != EOF; round++) {
        for (long i = 0; i < 100; i++)
            journal.emplace_back(103, 'j');
        for (long i = 0; i < 1000; i++)
            replace_response(round * 1000 + i);
    }
}
