// holders listener|map|cycle: sessions have four holders, and one in ten is never let go by
// bus.listeners, by registry.by_id, or by its own Conn.
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>
struct Session;
struct Conn {
    std::shared_ptr<Session> owner;
    int fd = 0;
};
struct Session {
    long id;
    std::string user;
    std::vector<char> buf;
    std::shared_ptr<Conn> conn;
};
std::mutex mu;
std::string mode;
struct Registry {
    std::unordered_map<long, std::shared_ptr<Session>> by_id;
} registry;
struct Recent {
    std::deque<std::shared_ptr<Session>> q;
} recent;
struct Bus {
    std::vector<std::shared_ptr<Session>> listeners;
} bus;
struct Timers {
    std::multimap<long, std::function<void()>> t;
} timers;
__attribute__((noinline)) std::shared_ptr<Session> make_session(long id) {
    auto s = std::make_shared<Session>();
    s->id = id;
    s->user = "user-with-a-long-name-" + std::to_string(id);
    s->buf.resize(4096);
    s->conn = std::make_shared<Conn>();
    s->conn->owner = s;
    return s;
}
void on_open(const std::shared_ptr<Session> &s) {
    std::lock_guard<std::mutex> g(mu);
    registry.by_id[s->id] = s;
    recent.q.push_back(s);
    if (recent.q.size() > 200)
        recent.q.pop_front();
    bus.listeners.push_back(s);
    timers.t.emplace(s->id, [s] { s->buf[0]++; });
}
void on_close(const std::shared_ptr<Session> &s, bool error) {
    std::lock_guard<std::mutex> g(mu);
    if (!(error && mode == "map"))
        registry.by_id.erase(s->id);
    if (!(error && mode == "listener")) {
        for (auto i = bus.listeners.rbegin(); i != bus.listeners.rend(); ++i)
            if (*i == s) {
                bus.listeners.erase(std::next(i).base());
                break;
            }
    }
    if (!(error && mode == "cycle"))
        s->conn->owner.reset();
    timers.t.erase(s->id);
}
std::atomic<long> next_id;
void serve() {
    std::deque<std::shared_ptr<Session>> open;
    for (;;) {
        auto s = make_session(next_id++);
        on_open(s);
        open.push_back(s);
        if (open.size() > 50) {
            on_close(open.front(), open.front()->id % 10 == 0);
            open.pop_front();
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}
int main(int c, char **v) {
    mode = v[1];
    std::vector<std::thread> t;
    for (int i = 0; i < 3; i++)
        t.emplace_back(serve);
    for (auto &x : t)
        x.join();
}
