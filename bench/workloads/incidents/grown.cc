// Grows to 400 MB at once: 300 MB of strings under responses, and 100 MB of Orders under orders.
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>
struct Base {
    virtual ~Base() {
    }
};
struct Order : Base {
    char b[504] = {1};
};
std::map<long, std::string> responses;
std::vector<std::unique_ptr<Base>> orders;
std::vector<std::string> log_;
int main() {
    for (long i = 0; i < 150000; i++)
        responses[i] = std::string("HTTP/1.1 200 OK ") + std::string(2000, 'x');
    for (int i = 0; i < 200000; i++)
        orders.push_back(std::make_unique<Order>());
    for (long i = 0;; i++) {
        log_.emplace_back(100, 'l');
        responses[i % 150000] = std::string(2016, 'y');
        usleep(2000);
    }
}
