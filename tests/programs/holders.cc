/* holders MODE: every job passes through several containers, and one in ten stays in the one that
 * MODE names. It says "ready" after each thousand, and goes on at a line. */
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Job;

struct Lease {
    std::shared_ptr<Job> job;
};

struct Job {
    long id = 0;
    std::vector<char> payload;
    std::shared_ptr<Lease> lease;
};

struct Shape {
    virtual ~Shape() = default;
};

struct Polygon : Shape {
    std::string name = std::string(2000, 'p');
};

struct Board {
    std::vector<std::shared_ptr<Job>> watchers;
    std::unordered_map<long, std::shared_ptr<Job>> by_id;
    std::map<long, std::function<long()>> callbacks;
    std::list<std::unique_ptr<Shape>> shapes;
    std::deque<std::shared_ptr<Job>> waiting;
} board;

std::deque<std::shared_ptr<Job>> history;
std::vector<std::weak_ptr<Job>> observers;

__attribute__((noinline)) std::shared_ptr<Job> make_job(long id) {
    auto job = std::make_shared<Job>();
    job->id = id;
    job->payload.resize(4096);
    job->lease = std::make_shared<Lease>();
    job->lease->job = job;
    return job;
}

__attribute__((noinline)) void handle(long id, const std::string &kept_in) {
    auto job = make_job(id);
    history.push_back(job);
    if (history.size() > 3)
        history.pop_front();
    if (kept_in == "vector" || kept_in == "shared")
        board.watchers.push_back(job);
    if (kept_in == "deque")
        board.waiting.push_back(job);
    if (kept_in == "map")
        board.by_id[id] = job;
    if (kept_in == "function")
        board.callbacks[id] = [job] { return job->id; };
    if (kept_in == "virtual")
        board.shapes.push_back(std::make_unique<Polygon>());
    if (kept_in == "shared") {
        static std::vector<std::shared_ptr<Job>> audit;
        audit.push_back(job);
    }
    if (kept_in == "weak")
        observers.push_back(job);
    if (kept_in != "cycle" && kept_in != "weak")
        job->lease->job.reset();
}

/* The spare bytes of its short name still point to a job, as a reused block's may. */
struct Request {
    std::string path;
};
std::vector<std::unique_ptr<Request>> requests;
std::map<long, Job *> lookup;

__attribute__((noinline)) void keep_in_local(std::vector<std::unique_ptr<Job>> &owned, long id) {
    owned.push_back(std::make_unique<Job>());
    Job *job = lookup[id] = owned.back().get();
    job->payload.resize(4096);
    requests.push_back(std::make_unique<Request>());
    memcpy(&requests.back()->path[0] + 8, &job, sizeof(void *));
}

int main(int argc, char **argv) {
    std::vector<std::unique_ptr<Job>> owned;
    long id = 0;
    do {
        for (int i = 0; i < 1000; i++, id++)
            handle(id, id % 10 || argc < 2 ? "" : argv[1]);
        for (int i = 0; i < 100 && argc > 1 && !strcmp(argv[1], "local"); i++)
            keep_in_local(owned, id + i);
        puts("ready");
        fflush(stdout);
    } while (getchar() == '\n');
}
