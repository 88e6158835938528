// A bounded cache, and beside it a leak of 48 bytes a round that FIXED mends. SHIFTED moves lines.
#include <csignal>
#include <cstdlib>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#define OWN_FRAME __attribute__((noinline))

#ifdef SHIFTED
#line 500
int unrelated_new_code(int value) {
    return std::rand() * value;
}
#endif

namespace {

struct Session {
    char token[48];
};
Session *volatile current;

class Cache {
  public:
    explicit Cache(std::size_t limit) : limit_(limit) {
    }

    OWN_FRAME void put(int key) {
        if (order_.size() == limit_) {
            values_.erase(order_.front());
            order_.pop_front();
        }
        order_.push_back(key);
        values_[key] = std::string(100000 + key * 7919 % 512, 'x');
    }

  private:
    std::size_t limit_;
    std::list<int> order_;
    std::unordered_map<int, std::string> values_;
};

OWN_FRAME void open_session() {
#ifdef FIXED
    delete current;
#endif
    current = new Session;
}

OWN_FRAME void serve(Cache &cache, int first, int count) {
    for (int key = first; key < first + count; key++)
        cache.put(key);
    open_session();
}

} // namespace

int main(int argc, char **argv) {
    int entries = argc > 1 ? std::atoi(argv[1]) : 40;
    auto *cache = new Cache(entries);
    for (int round = 0; round < 8; round++) {
        serve(*cache, round * entries / 4, entries / 4);
        if (!std::getenv("UNDER_VALGRIND"))
            std::raise(SIGUSR1);
    }
}
