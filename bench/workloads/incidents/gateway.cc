// An order gateway. Its argument picks the planted bug: map, deque, func, single, local, cycle or
// none.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>
static std::string bug;
namespace gw {
struct Message {
    uint64_t id;
    std::string topic;
    std::vector<uint8_t> body;
    std::map<std::string, std::string> headers;
};
using MessagePtr = std::shared_ptr<Message>;
class MessageFactory {
  public:
    __attribute__((noinline)) MessagePtr make(uint64_t id, size_t n) {
        auto m = std::make_shared<Message>();
        m->id = id;
        m->topic = "orders.region-" + std::to_string(id % 97) + ".created";
        m->body.assign(n, uint8_t(id));
        m->headers["x-request-trace-identifier"] = "trace-0000000000-" + std::to_string(id);
        return m;
    }
};
class ThreadPool {
  public:
    explicit ThreadPool(int n) {
        for (int i = 0; i < n; i++)
            ts_.emplace_back([this] {
                pthread_setname_np(pthread_self(), "pool");
                loop();
            });
    }
    void post(std::function<void()> f) {
        {
            std::lock_guard<std::mutex> l(m_);
            q_.push_back(std::move(f));
        }
        cv_.notify_one();
    }

  private:
    void loop() {
        for (;;) {
            std::function<void()> f;
            {
                std::unique_lock<std::mutex> l(m_);
                cv_.wait(l, [&] { return !q_.empty(); });
                f = std::move(q_.front());
                q_.pop_front();
            }
            f();
        }
    }
    std::mutex m_;
    std::condition_variable cv_;
    std::deque<std::function<void()>> q_;
    std::vector<std::thread> ts_;
};
template <class K, class V> class Lru {
  public:
    explicit Lru(size_t c) : cap_(c) {
    }
    void put(const K &k, V v) {
        std::lock_guard<std::mutex> l(m_);
        order_.emplace_front(k, std::move(v));
        index_[k] = order_.begin();
        if (order_.size() > cap_) {
            index_.erase(order_.back().first);
            order_.pop_back();
        }
    }

  private:
    size_t cap_;
    std::mutex m_;
    std::list<std::pair<K, V>> order_;
    std::unordered_map<K, typename std::list<std::pair<K, V>>::iterator> index_;
};
class Upstream { // pimpl
  public:
    Upstream();
    ~Upstream();
    void send(MessagePtr m);
    void ack(uint64_t id);
    void timeout(uint64_t id);

  private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};
struct Upstream::Impl {
    std::mutex m;
    std::unordered_map<uint64_t, MessagePtr> inflight; // BUG map
    std::deque<MessagePtr> dead_letters;               // BUG deque
    std::deque<MessagePtr> recent;
};
Upstream::Upstream() : impl_(new Impl) {
}
Upstream::~Upstream() = default;
void Upstream::send(MessagePtr m) {
    std::lock_guard<std::mutex> l(impl_->m);
    impl_->recent.push_back(m);
    if (impl_->recent.size() > 500)
        impl_->recent.pop_front();
    impl_->inflight[m->id] = std::move(m);
}
void Upstream::ack(uint64_t id) {
    std::lock_guard<std::mutex> l(impl_->m);
    impl_->inflight.erase(id);
}
void Upstream::timeout(uint64_t id) {
    std::lock_guard<std::mutex> l(impl_->m);
    impl_->dead_letters.push_back(impl_->inflight[id]);
    if (bug != "deque" && impl_->dead_letters.size() > 50)
        impl_->dead_letters.pop_front();
    if (bug != "map")
        impl_->inflight.erase(id);
}
class ConfigWatcher {
  public:
    int subscribe(std::function<void(int)> f) {
        std::lock_guard<std::mutex> l(m_);
        subs_.emplace(++next_, std::move(f));
        return next_;
    }
    void unsubscribe(int t) {
        std::lock_guard<std::mutex> l(m_);
        subs_.erase(t);
    }

  private:
    std::mutex m_;
    int next_ = 0;
    std::map<int, std::function<void(int)>> subs_; // BUG func
};
class Tracer {
  public:
    static Tracer &instance() {
        static Tracer *t = new Tracer;
        return *t;
    }
    void slow(MessagePtr m) {
        std::lock_guard<std::mutex> l(m_);
        auto &v = exemplars_[m->topic];
        v.push_back(m);
        if (bug != "single" && v.size() > 1)
            v.erase(v.begin());
    }

  private:
    std::mutex m_;
    std::unordered_map<std::string, std::vector<MessagePtr>> exemplars_; // BUG single
};
struct Sink {
    virtual ~Sink() = default;
    virtual void write(MessagePtr) = 0;
};
struct NullSink : Sink {
    void write(MessagePtr) override {
    }
};
struct AuditSink : Sink {
    std::mutex m;
    std::vector<MessagePtr> batch_; // BUG local
    void write(MessagePtr p) override {
        std::lock_guard<std::mutex> l(m);
        batch_.push_back(p);
        if (bug != "local" && batch_.size() > 100)
            batch_.clear();
    }
};
struct Call : std::enable_shared_from_this<Call> {
    MessagePtr msg;
    std::function<void()> on_done; // BUG cycle
    void start() {
        on_done = [self = shared_from_this()] { self->msg->id++; };
    }
};
class Server {
  public:
    Server() : cache_(12000), pool_(4) {
        sinks_.push_back(std::make_unique<NullSink>());
        sinks_.push_back(std::make_unique<AuditSink>());
    }
    void run() {
        std::mt19937 r(1);
        for (uint64_t id = 1;; id++) {
            size_t n = 300 + r() % 3000;
            unsigned d = r() % 100;
            pool_.post([=] { handle(id, n, d); });
            if (id % 10 == 0)
                std::this_thread::sleep_for(std::chrono::milliseconds(10));
        }
    }

  private:
    __attribute__((noinline)) void handle(uint64_t id, size_t n, unsigned d) {
        MessagePtr m = factory_.make(id, n);
        auto call = std::make_shared<Call>();
        call->msg = m;
        call->start();
        int tok = watcher_.subscribe([m, id](int v) { m->id = id + v; });
        if (d % 2)
            cache_.put(id, m);
        upstream_.send(m);
        bool failed = d < 10;
        if (failed) {
            upstream_.timeout(id);
            Tracer::instance().slow(m);
            for (auto &s : sinks_)
                s->write(m);
        } else
            upstream_.ack(id);
        if (!(failed && bug == "func"))
            watcher_.unsubscribe(tok);
        if (!(failed && bug == "cycle"))
            call->on_done = nullptr;
    }
    MessageFactory factory_;
    Upstream upstream_;
    ConfigWatcher watcher_;
    Lru<uint64_t, MessagePtr> cache_;
    std::vector<std::unique_ptr<Sink>> sinks_;
    ThreadPool pool_;
};
} // namespace gw
int main(int argc, char **argv) {
    bug = argc > 1 ? argv[1] : "none";
    gw::Server server;
    server.run();
}
