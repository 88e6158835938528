/* The input is a list of changes to the tables of a real process, since no fuzzer would find them
 * by chance. Its first byte picks the allocator. MIMALLOC_3 may name a library of that version that
 * replaces malloc. */
#include "heaps/heaps.h"
#include "heaps/jemalloc/tables.h"
#include "heaps/mimalloc/tables.h"
#include "heaps/tcmalloc/tables.h"
#include "scan/stop.h"
#include "scan/survey.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static struct subject {
    const char *library, *name;
    table_reader *read_tables;
    struct remote remote;
    struct stopped_process process;
    struct known_range module;
    struct peek peek;
    VEC(uint64_t *) words; /* of the tables, that are not zero */
} subjects[] = {{"libjemalloc.so.2", "jemalloc", jemalloc_read_tables},
                {"libtcmalloc_minimal.so.4", "tcmalloc", tcmalloc_read_tables},
                {"libmimalloc.so", "mimalloc", mimalloc_read_tables},
                {"${MIMALLOC_3:-libmimalloc.so}", "mimalloc", mimalloc_read_tables}};

static bool check_order(void *last_end, struct placed_block block) {
    assert(block.address >= *(uint64_t *)last_end && block.address + block.size > block.address);
    *(uint64_t *)last_end = block.address + block.size;
    return true;
}

static void walk(struct subject *subject, bool is_sound) {
    struct slab_heap *heap = must_calloc(1, sizeof *heap);
    subject->peek.steps_left = 4 << 20;
    subject->peek.bytes_left = 64 << 20;
    subject->read_tables(heap, &subject->peek, subject->module);
    struct stopped_process process = {.pointers = subject->process.pointers};
    VEC_EACH (area, subject->process.layout)
        VEC_PUSH(process.layout, *area);
    slabs_open(&(struct heap_input){.process = &process, .captured = &heap->heap});
    assert(!is_sound || (heap->heap.block_count > 1000 && !heap->heap.flaws));
    slabs_list(&heap->heap, check_order, &(uint64_t){0}, NULL);
    slabs_close(&heap->heap);
    VEC_FREE(process.layout);
    VEC_FREE(process.stale_words);
}

static bool describe(void *remote, struct stopped_process *process, struct error *err) {
    (void)err;
    process->layout = heaps_read_layout(remote, &(struct layout_knowledge){.is_untraced = true});
    return true;
}

/* It waits until we end. */
static int start_program(const char *library) {
    char command[256];
    snprintf(command, sizeof command,
             "LD_PRELOAD=%s exec perl -e '@a = map { 1 x ($_ * 40) } 1..999; $#a = 500;"
             "$| = 1; print \"$$\\n\"; vec($w, 1, 1) = 1; select $w, undef, undef, undef'",
             library);
    char line[32] = "";
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    return output && fgets(line, sizeof line, output) ? (int)strtol(line, NULL, 10) : 0;
}

static void prepare(struct subject *subject) {
    subject->remote = remote_open(start_program(subject->library));
    struct debug_search search = images_search_for(&subject->remote, NULL);
    struct images *images = images_open(&subject->remote, &subject->process.pointers, &search);
    struct survey survey = survey_make(images, true);
    for (size_t i = 0; i < READER_COUNT; i++)
        if (text_same(heap_readers[i]->name, subject->name))
            subject->module = survey.modules[i].items[0];
    struct stopper stopper = {.remote = &subject->remote,
                              .busy_code = survey.busy_code,
                              .budget_bytes = 1 << 30,
                              .describe = describe,
                              .context = &subject->remote};
    assert(stop_and_copy(&stopper, &subject->process, &(struct error){0}));
    subject->peek = peek_open(&subject->remote, &subject->process);
    walk(subject, true);
    VEC_EACH (line, subject->peek.lines)
        for (size_t i = 0; line->words && i < PEEK_LINE_BYTES / 8; i++)
            if (line->words[i])
                VEC_PUSH(subject->words, &line->words[i]);
    survey_release(&survey);
    images_close(images);
}

struct change {
    uint32_t word, other;
    uint8_t kind, shift;
    uint16_t value;
};

static uint64_t changed(const struct subject *subject, struct change change, uint64_t word) {
    uint64_t value = (uint64_t)change.value << change.shift % 64;
    switch (change.kind % 3) {
    case 0:
        return *subject->words.items[change.other % subject->words.count];
    case 1:
        return word ^ value;
    default:
        return value;
    }
}

static void change_and_walk(struct subject *subject, const uint8_t *data, size_t size) {
    struct change change;
    if (size < sizeof change) {
        walk(subject, false);
        return;
    }
    memcpy(&change, data, sizeof change);
    uint64_t *word = subject->words.items[change.word % subject->words.count], before = *word;
    *word = changed(subject, change, before);
    change_and_walk(subject, data + sizeof change, size - sizeof change);
    *word = before;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    struct subject *subject = &subjects[data[0] % COUNT_OF(subjects)];
    if (!subject->words.count)
        prepare(subject);
    change_and_walk(subject, data + 1, size - 1);
    return 0;
}
