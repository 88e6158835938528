/* The findings about memory that is not the allocator's: mappings, threads, libraries, shared
 * memory, a runtime's heap, copies since a fork, and the kernel's own. */
#include "report/findings/evidence.h"

#include "report/analysis/bill.h"
#include "report/analysis/memory.h"
#include "snapshot/languages.h"

#include <sys/param.h>

enum { MOST_OUTSIDE_FINDINGS = 4, MOST_COPIED_FINDINGS = 2 };

static const struct {
    enum finding_kind kind;
    const char *made_by, *next;
} wordings[MEMORY_KINDS] = {
    [MEMORY_MAPPINGS] = {FINDING_MAPPING, "memory mapped by", "find what should unmap it"},
    [MEMORY_STACKS] = {FINDING_THREADS, "stacks of threads started by",
                       "find what should end those threads, or bound their number"},
    [MEMORY_LIBRARIES] = {FINDING_LIBRARIES, "libraries loaded by",
                          "find what should unload them, unless they are all needed"},
    [MEMORY_FILES] = {FINDING_MAPPING, "files mapped by",
                      "nothing, as the kernel can reclaim the clean pages of a file"},
    [MEMORY_SHARED] = {FINDING_SHARED_MEMORY, "shared memory mapped by",
                       "find what should unmap and close it, unless it is a pool of a fixed size"},
    [MEMORY_OPEN_FILES] = {FINDING_SHARED_MEMORY, "files opened by",
                           "find what should close those files"},
};

static void describe_row(struct evidence *evidence, struct finding *finding,
                         enum memory_kind memory) {
    struct arena *home = &evidence->findings->arena;
    const int64_t *facts = evidence->change.facts;
    const char *path = text_or(evidence_path(evidence, finding), "code that was not recorded");
    finding->next = wordings[memory].next;
    finding->subject = path;
    if (!finding_is_of_group(finding))
        finding->subject = arena_printf(home, "%s %s", wordings[memory].made_by, path);
    const char *unjoined =
        memory_of_threads(home, facts[FACT_UNJOINED_THREADS], evidence_is_change(evidence));
    if (memory == MEMORY_STACKS && unjoined)
        finding->next = unjoined;
    else if (memory == MEMORY_STACKS && facts[FACT_THREADS] > 0)
        finding->made_in =
            arena_printf(home, "the process has %s%s threads",
                         text_count(facts[FACT_THREADS], false).text, evidence_more(evidence));
    else if (memory == MEMORY_LIBRARIES && facts[FACT_LIBRARIES] > 0)
        finding->made_in =
            arena_printf(home, "the process has %s%s libraries",
                         text_count(facts[FACT_LIBRARIES], false).text, evidence_more(evidence));
    else if (memory == MEMORY_LIBRARIES)
        finding->next = "nothing, as code is read in when it first runs";
    else if (memory == MEMORY_MAPPINGS && !finding_is_of_group(finding))
        finding->made_in = memory_of_mapped_file(home, evidence->sheet);
    if (memory == MEMORY_MAPPINGS && !evidence->has_holders && finding->stack->depth &&
        frame_is_interpreted(stack_frame(finding->sheet->snapshot, finding->stack, 0)))
        finding->next = "if these are the interpreter's small objects, a scan names their variable";
}

/* A collected heap is one finding, as the paths that map it say nothing. Tells whether the
 * mappings are taken for that. */
static bool add_runtime_heap(struct evidence *evidence) {
    struct arena *home = &evidence->findings->arena;
    const struct snapshot *snapshot = evidence->sheet->snapshot;
    const char *runtime = snapshot->texts[TEXT_RUNTIME];
    struct finding heap = evidence_of_kind(evidence, FINDING_RUNTIME_HEAP, MEMORY_MAPPINGS);
    const struct message *note = message_find(&snapshot->notes, NOTE_UNSEEN_RUNTIME);
    int64_t known_bytes = evidence->change.facts[FACT_RUNTIME_HEAP_BYTES];
    bool is_known = llabs(known_bytes) * 2 > llabs(heap.bytes);
    if (!runtime || (!is_known && !note && !snapshot_is_inspection(snapshot)))
        return false;
    if (!is_known && !snapshot_is_inspection(snapshot) &&
        evidence->balances[evidence->count - 1].facts[FACT_RUNTIME_HEAP_BYTES])
        return false;
    heap.subject = arena_printf(home, "%s's own heap%s", runtime,
                                is_known ? "" : ", or other anonymous mappings");
    if (evidence_is_change(evidence) && (is_known || !note))
        heap.doubt = "a collected heap also grows between collections";
    heap.next = arena_printf(home, "take a heap profile with %s's own tools", runtime);
    if (note)
        heap.next = arena_strdup(home, note->text);
    evidence_add_or_set_aside(evidence, heap, NOTABLE_BYTES);
    return true;
}

static void add_mappings(struct evidence *evidence) {
    bool has_runtime_heap = add_runtime_heap(evidence);
    struct rows rows =
        evidence_rows(evidence, (struct view){.metric = RESIDENT_BYTES, .only_outside_heap = true});
    size_t added = 0;
    struct finding rest = {.kind = FINDING_MAPPING, .is_aside = true};
    for (enum memory_kind memory = 0; memory < MEMORY_KINDS; memory++) {
        struct finding all = evidence_of_kind(evidence, FINDING_MAPPING, memory);
        if (wordings[memory].next && !(has_runtime_heap && memory == MEMORY_MAPPINGS))
            finding_add(&rest, &all, 1);
    }
    VEC_EACH (finding, rows.list) {
        enum memory_kind memory = sheet_row(finding->sheet, finding->stack)->memory_kind;
        /* An idle program also touches a little more of what it has mapped. */
        bool is_of_file =
            memory == MEMORY_FILES || memory == MEMORY_LIBRARIES || memory == MEMORY_SHARED;
        finding->kind = wordings[memory].kind;
        bool is_tracers =
            finding_is_of_group(finding) && strstr(evidence_path(evidence, finding), "libmtrace");
        if (is_tracers || (memory == MEMORY_LIBRARIES && !evidence_is_change(evidence)))
            continue; /* every process has libraries */
        if (added == MOST_OUTSIDE_FINDINGS || (has_runtime_heap && memory == MEMORY_MAPPINGS) ||
            !evidence_admits(evidence, finding, is_of_file ? NOTABLE_BYTES : LEAST_PAGE_BYTES))
            continue;
        describe_row(evidence, finding, memory);
        finding_add(&rest, finding, -1);
        VEC_PUSH(evidence->list, *finding);
        added++;
    }
    rows_release(&rows);
    rest.subject = "in libraries and other mappings";
    evidence_add_or_set_aside(evidence, rest, NOTABLE_BYTES);
}

#define COPY_ADVICE                                                                                \
    "write less to what the workers inherit; in Python, gc.freeze() before the fork helps"

/* What others may have caused counts only if it goes on. */
static bool is_lasting(const struct evidence *evidence, struct finding *finding) {
    return evidence_admits(evidence, finding, NOTABLE_BYTES) &&
           (finding_grows(finding) || finding->verdict == NO_VERDICT);
}

/* With no stacks to go by, what became private beyond the growth of RSS. A file's pages do so at no
 * cost, whenever another process that had them ends. */
static void add_unnamed_copies(struct evidence *evidence, struct finding *beside) {
    struct finding copies = evidence_of_fact(evidence, FINDING_COPIED, FACT_PRIVATE_BYTES);
    struct finding rss = evidence_of_fact(evidence, FINDING_COPIED, FACT_RSS_BYTES);
    if (copies.bytes <= 0)
        return;
    finding_add(&copies, &rss, -1);
    for (size_t i = 0; i < evidence->count; i++)
        copies.series[i] += evidence->balances[i].shared_file_bytes;
    evidence_measure(evidence, &copies);
    copies.subject = "pages that it shared with other processes have become its own";
    copies.doubt = "they also do when the others end";
    copies.next = COPY_ADVICE;
    copies.may_be_anothers = true;
    if (copies.bytes >= NOTABLE_BYTES && is_lasting(evidence, &copies)) {
        VEC_PUSH(evidence->list, copies);
        finding_add(beside, &copies, 1);
    }
}

static void add_copies(struct evidence *evidence, struct finding *beside) {
    if (!snapshot_has(evidence->sheet->snapshot, COPIED_BYTES)) {
        add_unnamed_copies(evidence, beside);
        return;
    }
    struct rows rows = evidence_rows(evidence, (struct view){.metric = COPIED_BYTES});
    for (size_t i = 0; i < rows.list.count && i < MOST_COPIED_FINDINGS; i++) {
        struct finding copies = rows.list.items[i];
        copies.kind = FINDING_COPIED;
        if (!evidence_admits(evidence, &copies, NOTABLE_BYTES))
            continue;
        copies.subject = arena_printf(&evidence->findings->arena,
                                      "copies of pages inherited at a fork, of blocks made in %s",
                                      text_or(evidence_path(evidence, &copies), "the parent"));
        copies.next = COPY_ADVICE;
        VEC_PUSH(evidence->list, copies);
        finding_add(beside, &copies, 1);
    }
    rows_release(&rows);
}

/* What is counted for a whole control group or machine, and so may be another process's. */
static void add_charges(struct evidence *evidence, struct finding *beside) {
    struct finding kernel = evidence_of_fact(evidence, FINDING_KERNEL, FACT_CGROUP_KERNEL_BYTES);
    kernel.subject = "kernel memory of its control group: sockets, pipes, page tables or dentries";
    kernel.next = "read memory.stat of the control group, which divides it";
    struct finding files = evidence_of_fact(evidence, FINDING_SHARED_MEMORY, FACT_DEV_SHM_BYTES);
    for (enum memory_kind kind = MEMORY_SHARED; kind <= MEMORY_OPEN_FILES; kind++) {
        struct finding known = evidence_of_kind(evidence, FINDING_SHARED_MEMORY, kind);
        if (known.bytes > 0)
            finding_add(&files, &known, -1);
    }
    files.subject = "files in /dev/shm that are not open or mapped here";
    files.next = "list /dev/shm, and find what should unlink them";
    kernel.doubt = files.doubt = "another process may have caused it";
    const struct balance *first = &evidence->balances[0];
    bool is_notable[] = {bill_is_urgent(first, first + evidence->count - 1) &&
                             kernel.bytes * 4 > evidence->change.facts[FACT_CGROUP_USED_BYTES],
                         memory_of_closed_files(&evidence->findings->arena, &evidence->change)};
    struct finding *charges[] = {&kernel, &files};
    for (size_t i = 0; i < COUNT_OF(charges); i++) {
        charges[i]->may_be_anothers = true;
        if (is_notable[i] && is_lasting(evidence, charges[i])) {
            VEC_PUSH(evidence->list, *charges[i]);
            finding_add(beside, charges[i], 1);
        }
    }
}

struct finding findings_add_outside(struct evidence *evidence) {
    struct finding beside = evidence_of_kind(evidence, FINDING_SHARED_MEMORY, MEMORY_OPEN_FILES);
    if (!evidence->change.is_known)
        return beside;
    add_mappings(evidence);
    if (evidence_is_change(evidence) && !evidence->change.is_of_family)
        add_copies(evidence, &beside);
    if (evidence_is_change(evidence) && evidence->findings->process_count == 0)
        add_charges(evidence, &beside); /* once for a family */
    return beside;
}
