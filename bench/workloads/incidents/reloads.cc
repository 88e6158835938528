// Every reload keeps its whole document, in a store that only an optimised local leads to.
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>
#include <yaml-cpp/yaml.h>

struct Revision {
    long number;
    YAML::Node root;
};

struct Store {
    std::vector<std::shared_ptr<Revision>> history;
    std::shared_ptr<Revision> current;

    void reload(long number, const std::string &text) {
        current = std::make_shared<Revision>(Revision{number, YAML::Load(text)});
        history.push_back(current);
    }
};

int main() {
    auto store = std::make_unique<Store>();
    for (long number = 0;; number++) {
        std::string text = "services:\n";
        for (int i = 0; i < 40; i++)
            text += "  service" + std::to_string(i) + ": {ports: [80, 443], env: {A: b, C: d}}\n";
        store->reload(number, text);
        usleep(100000);
    }
}
