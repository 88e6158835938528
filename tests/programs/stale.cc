// Structures that stale words also lead to, and types that hide their pointers. Its argument picks
// one.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <vector>
#ifdef WITH_ABSEIL
#include <absl/container/flat_hash_map.h>
#endif

enum { COUNT = 3000 };

struct Entry {
    char bytes[1000];
};

struct Node {
    Node *next, *previous;
    char bytes[104];
};

struct Box {
    void *inner;
    char bytes[200];
};

// The owner is four steps from the list, and either other variable just one.
void *real_owner_of_the_list, *a, *b;

static Node *make_list(void **middle) {
    Node *head = nullptr;
    for (int i = 0; i < COUNT; i++) {
        Node *node = new Node{head, nullptr, {}};
        if (head)
            head->previous = node;
        head = node;
        if (i == COUNT / 2)
            *middle = node;
    }
    return head;
}

__attribute__((noinline)) static void strays(bool has_owner) {
    void *inner = make_list(&a);
    for (int i = 0; i < 3 && has_owner; i++)
        inner = new Box{inner, {}};
    if (has_owner)
        real_owner_of_the_list = inner;
    b = static_cast<Node *>(a)->next->next;
}

// All that leads to the list is a lost block, which points into its middle.
__attribute__((noinline)) static void lose_a_list() {
    Box *volatile box = new Box{};
    make_list(&box->inner);
} // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

// Every box is on one list, as a garbage collector's objects are. Only one has an owner.
void *all_boxes, *owner_of_one_box;

__attribute__((noinline)) static void register_boxes() {
    for (int i = 0; i < 5; i++) {
        all_boxes = new Box{all_boxes, {}};
        if (i != 1)
            continue;
        void *middle, *list = make_list(&middle);
        memcpy(static_cast<Box *>(all_boxes)->bytes, &list, sizeof list);
        owner_of_one_box = new void *[4] { new void *[8] { all_boxes } };
    }
}

// Strings are as large as a table's nodes, and some have a node's address left past their ends.
void *names;

__attribute__((noinline)) static void leave_words_in_strings() {
    enum { NODE_WORDS = 5 };
    void **buckets = new void *[COUNT], **strings = new void *[COUNT];
    for (int i = 0; i < COUNT; i++) {
        buckets[i] = new void *[NODE_WORDS] { i ? buckets[i - 1] : nullptr };
        void **text = new void *[NODE_WORDS] {};
        memcpy(text, "a name of some length", 22);
        if (i % 2)
            text[3 + i % 4 / 2] = buckets[i];
        strings[i] = text;
    }
    names = strings;
    real_owner_of_the_list = new Box{new Box{new Box{buckets, {}}, {}}, {}};
}

// Only a void pointer leads to the client, and only an empty field names its type.
struct Client {
    char name[600];
    Box *input, *output;
    Node *replies;
};
struct Server {
    void *clients;
    Client *current;
} server;

__attribute__((noinline)) static void connect_a_client() {
    void *middle;
    server.clients = new Client{{}, new Box{}, new Box{}, make_list(&middle)};
}

// Pools point to their parent, which points to the first. The buffer is as large as they are.
struct Pool {
    Pool *parent, *first_child, *next, *previous;
    void *data[124];
};
void *pools, *buffer_with_a_stale_word;

__attribute__((noinline)) static void make_pools() {
    Pool *parent = new Pool{}, *buffer = new Pool{};
    for (int i = 0; i < COUNT; i++) {
        Pool *pool = new Pool{parent, nullptr, parent->first_child, nullptr, {}};
        if (pool->next)
            pool->next->previous = pool;
        parent->first_child = pool;
    }
    buffer->data[50] = parent->first_child;
    buffer_with_a_stale_word = buffer;
    pools = parent;
}

void *slots[2 * COUNT];

// A cache of the last lookup points to a node that keeps much, further down a list.
struct Link {
    Link *next;
    void *value;
};

__attribute__((noinline)) static void look_up_a_node() {
    Link *head = nullptr;
    for (int i = 0; i < 20; i++) { // too few to show that its head is elsewhere
        head = new Link{head, i != 1 ? nullptr : new Entry[1000]()};
        if (i == 1)
            slots[COUNT] = head;
    }
    real_owner_of_the_list = head;
}

void *left_over, *larger_structure;

__attribute__((noinline)) static void **lead_to(void *block, size_t words) {
    void **step = new void *[words]();
    *step = block;
    return step;
}

// A word that is left over in a variable has the shorter way to a part of a larger structure.
__attribute__((noinline)) static void leave_a_short_way(void *part) {
    left_over = lead_to(lead_to(part, 5), 11);
    void **top = lead_to(lead_to(lead_to(lead_to(part, 7), 9), 13), 15);
    top[1] = new char[300000]();
    larger_structure = top;
}

__attribute__((noinline)) static void *make_two_tables() {
    void **tables = new void *[3]();
    for (size_t half = 0; half < 2; half++) {
        void **table = new void *[100 + 200 * half]();
        for (int i = 0; i < 50; i++)
            table[i] = new char[1000 + 500 * half]();
        tables[half] = table;
    }
    return tables;
}

static void fill_slots(int first, int end) {
    for (int i = first; i < end; i++)
        slots[i] = new Entry();
}

struct Store {
    virtual ~Store() = default;
    std::vector<Entry *> recent, pinned;
};
struct Reader : virtual Store {
    long position = 0;
};
struct Writer : virtual Store {
    std::vector<Entry *> dirty;
};
struct File : Reader, Writer {
    std::vector<Entry *> own;
} file;

std::deque<Entry *> all;

#ifdef WITH_ABSEIL
struct Frame {
    char payload[6000];
};
absl::flat_hash_map<int, std::unique_ptr<Entry>> users;
std::vector<std::unique_ptr<Frame>> frames;
#endif

static void fill(const std::string &mode) {
    for (int i = 0; i < COUNT; i++) {
        if (mode == "virtual")
            for (auto *list : {&file.recent, &file.pinned, &file.dirty, &file.own})
                list->push_back(new Entry());
        if (mode == "deque")
            all.push_back(new Entry());
#ifdef WITH_ABSEIL
        users[i] = std::make_unique<Entry>();
        frames.emplace_back(new Frame); // its bytes are those of tables that were freed
#endif
    }
}

__attribute__((noinline)) static void wipe_stack() {
    volatile char bytes[20000];
    for (auto &byte : bytes)
        byte = 0;
}

int main(int argc, char **argv) {
    std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "owned" || mode == "unowned")
        strays(mode == "owned");
    if (mode == "lost")
        lose_a_list();
    if (mode == "registered")
        register_boxes();
    if (mode == "padded")
        leave_words_in_strings();
    if (mode == "void")
        connect_a_client();
    if (mode == "pools")
        make_pools();
    if (mode == "cached")
        look_up_a_node();
    if (mode == "short")
        leave_a_short_way(new char[100000]());
    if (mode == "halves")
        leave_a_short_way(make_two_tables());
    if (mode == "slots")
        fill_slots(COUNT, 2 * COUNT);
    fill(mode);
    for (char byte = 0; wipe_stack(), write(1, "ready\n", 6) > 0 && read(0, &byte, 1) > 0;) {
        b = a; // so the next scan has another root to choose
        a = nullptr;
        if (mode == "slots")
            fill_slots(0, 100);
    }
}
