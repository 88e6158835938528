/* The words of a finding that has a holder: its path, its elements, and what to do about it. */
#include "report/findings/evidence.h"

#include "report/analysis/holder_rows.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

enum { HOLDER_COLUMNS = 130, FEWEST_ELEMENTS = 8 };

/* The blocks of the row that are no deeper than right under `step`, and whose types end with
 * `type`. */
static int64_t count_under(const struct evidence *evidence, const struct rows *rows,
                           const struct finding *finding, const struct holder *step,
                           const char *type) {
    const struct snapshot *snapshot = evidence->sheet->snapshot;
    size_t row = (size_t)(finding->stack - finding->sheet->snapshot->stacks.items);
    int64_t count = 0;
    VEC_EACH (stack, snapshot->stacks) {
        if (rows->viewed.stack_map[stack - snapshot->stacks.items] != row)
            continue;
        const struct holder *leaf = holder_at(snapshot, sheet_row(evidence->sheet, stack)->holder);
        if (leaf->depth <= step->depth + 1 && text_ends(leaf->name, type))
            count += stack->figures[LIVE_BLOCKS];
    }
    return count;
}

/* The steps after the root give way first, as the last ones name the container. */
static const char *join_labels(struct arena *home, const char **labels, size_t count) {
    const char *tail = "";
    for (size_t i = count - 1; i > 0; i--) {
        if (i + 2 < count &&
            text_width(labels[0]) + text_width(labels[i]) + text_width(tail) > HOLDER_COLUMNS)
            return arena_printf(home, "%s > " SKIPPED_STEPS "%s", labels[0], tail);
        tail = arena_printf(home, " > %s%s", labels[i], tail);
    }
    return arena_printf(home, "%s%s", labels[0], tail);
}

/* An attribute's own name may be a library's, as `queue` is, so the one before it goes with it. */
static const char *qualify(struct arena *home, const char *outer, const struct holder *object,
                           const struct holder *field) {
    if (outer && object->language && *field->name == '.')
        return arena_printf(home, "%s%s", outer, field->name);
    return field->name + (*field->name == '.');
}

/* The last member or variable that has a name, before the first step with many blocks; or NULL. */
static const char *container_name(struct evidence *evidence, const struct rows *rows,
                                  const struct finding *finding, uint32_t id) {
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    size_t depth = holder_chain(finding->sheet->snapshot, id, chain);
    static const char *const ends_of_lists[] = {".head", ".first", ".tail", ".last", ".root", NULL};
    const char *name = NULL, *outer = NULL;
    for (size_t i = 0; i < depth; i++) {
        const struct holder *step = chain[i];
        if (step->kind <= ROOT_TLS && !strstr(step->name, "+0x") &&
            !text_starts(step->name, UNNAMED_ARRAY)) {
            outer = name = step->name;
        } else if (i && step->kind == STEP_FIELD && !strchr("+[", *step->name) &&
                   !text_same(step->name, SKIPPED_STEPS) &&
                   !(name && text_matches_any(step->name, ends_of_lists))) {
            name = qualify(&evidence->findings->arena, outer, chain[i - 1], step);
            outer = step->name + (*step->name == '.');
        } else if (name && step->kind == STEP_BLOCK &&
                   count_under(evidence, rows, finding, step, "") >= FEWEST_ELEMENTS) {
            break;
        }
    }
    return name;
}

static const char *advise_on_holder(struct evidence *evidence, const struct rows *rows,
                                    const struct finding *finding, uint32_t holder) {
    struct arena *home = &evidence->findings->arena;
    const struct snapshot *snapshot = finding->sheet->snapshot;
    const struct holder *root = holder_at(snapshot, holder_ancestor(snapshot, holder, 1));
    /* Without fields, a part's pointer back to its owner looks like a counted reference. */
    if (root->kind == ROOT_CYCLE && !strchr(root->name, '.'))
        return "nothing else points to these blocks; find where the last pointer is dropped with "
               "no free, or a cycle of counted references";
    if (root->kind == ROOT_CYCLE)
        return "these blocks only point to each other; make one of those pointers weak, or clear "
               "it";
    if (root->kind == ROOT_LOST)
        return "nothing points to these blocks; find where the last pointer is dropped with no "
               "free";
    if (text_same(root->name, LANGUAGE_GARBAGE))
        return "a collection would free these; check that the collector is on, or break the cycle";
    const char *name = container_name(evidence, rows, finding, holder);
    if (!name && !evidence_is_change(evidence))
        return root->language ? NULL
                              : "check that this needs to be so large; debug symbols, if it lacks "
                                "them, name the variable";
    if (!name)
        return "find what should let go of these; debug symbols name the variable, unless it is a "
               "local that was optimised away";
    if (finding->verdict == VERDICT_LEVELLED)
        return arena_printf(home, "nothing, if %s is a cache that has filled", name);
    if (!evidence_is_change(evidence))
        return arena_printf(home, "check that %s needs to be this large", name);
    if (root->kind <= ROOT_TLS && !root->file && !root->language)
        return arena_printf(home,
                            "find what should let go of these; install its debug symbols and look "
                            "again, to name the part of %s that has them",
                            name);
    return arena_printf(home, "find what should remove entries from %s", name);
}

static void describe_doubt(struct evidence *evidence, struct finding *finding) {
    struct arena *home = &evidence->findings->arena;
    const struct snapshot *snapshot = finding->sheet->snapshot;
    const struct row *row = sheet_row(finding->sheet, finding->stack);
    struct buffer text = {0};
    holder_rows_add_doubt(&text, HOLDER_COLUMNS, home, snapshot, row);
    finding->subject = arena_strdup(home, buffer_text(&text));
    finding->doubt = arena_printf(home, "the first holds it only %s",
                                  holder_at(snapshot, row->doubted)->doubt->why);
    finding->next = "find what should free these, whichever of those owns them";
    VEC_FREE(text);
}

static void doubt_if_runtimes_cache(struct finding *finding) {
    const struct snapshot *snapshot = finding->sheet->snapshot;
    uint32_t holder = sheet_row(finding->sheet, finding->stack)->holder;
    const struct holder *root = holder_at(snapshot, holder_ancestor(snapshot, holder, 1));
    if (!finding_grows(finding) || finding->bytes >= NOTABLE_BYTES ||
        !language_has_own_state(root->name))
        return;
    finding->doubt = "the interpreter's own caches are there, which fill slowly and are small";
    finding->next = "nothing, unless a longer --for shows megabytes";
}

void evidence_describe_holder(struct evidence *evidence, const struct rows *rows,
                              struct finding *finding) {
    struct arena *home = &evidence->findings->arena;
    const struct snapshot *snapshot = finding->sheet->snapshot;
    const struct row *row = sheet_row(finding->sheet, finding->stack);
    const char *path = evidence_path(evidence, finding);
    if (path)
        finding->made_in =
            arena_printf(home, "%s %s", holder_rows_maker_lead(row, finding->stack), path);
    if (holder_rows_doubted(row)) {
        describe_doubt(evidence, finding);
        return;
    }
    const char *labels[HOLDER_DEPTH_LIMIT];
    size_t count = holder_rows_labels(home, snapshot, row->holder, labels);
    const struct holder *last = holder_at(snapshot, row->holder);
    const char *object = "blocks";
    if (count > 1 && last->kind >= STEP_BLOCK && text_same(labels[count - 1], last->name))
        finding->count = count_under(evidence, rows, finding, last, last->name);
    if (finding->count > 1) {
        /* A block of C may be a node with several elements. */
        object = arena_printf(home, "%s%s", last->language ? "" : "blocks of ", labels[--count]);
    } else {
        finding->count = finding->stack->figures[LIVE_BLOCKS];
    }
    const char *holder = join_labels(home, labels, count);
    finding->next = advise_on_holder(evidence, rows, finding, row->holder);
    doubt_if_runtimes_cache(finding);
    if (finding->count <= 0) {
        finding->count = 0;
        finding->subject = arena_printf(home, "%s has larger blocks", holder);
        return;
    }
    finding->subject =
        arena_printf(home, "%s%s ", holder, finding->kind == FINDING_LOST ? ":" : " keeps");
    finding->object = arena_printf(home, "%s %s", evidence_more(evidence), object);
}
