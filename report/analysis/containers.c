/* A container is the first holder on a path that has many blocks of its own. What hangs under it
 * belongs to its elements if there are about as many blocks of that:
 *
 *     server > .clients > client > .name          50 clients, 50 names       one row
 *                                > .reply > node  100,000 nodes              a container of its own
 *
 * A difference goes by the changes, so a row ends at the container that grew. Where nothing on a
 * path changed in number, it goes by what there is. Inner containers have not grown if there are
 * only more of them, with as much for each outer element as before. */
#include "report/analysis/containers.h"

#include "base/names.h"
#include "base/text.h"
#include "report/analysis/holder_rows.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

#include <math.h>

enum {
    FEWEST_ELEMENTS = 8,
    MOST_BLOCKS_PER_ELEMENT = 50,
    MOST_ELEMENTS_PER_BLOCK = 8,
    STEADY_PARTS = 4, /* what differs by under one part in so many is as it was */
    SMALL_PARTS = 20, /* what has under one part in so many of a container's bytes stays with it */
};

struct node {
    double elements;       /* the blocks that are right under it */
    double blocks, bytes;  /* all that are under it */
    uint32_t container;    /* that it is in, or 0 */
    uint32_t largest_part; /* the child in the same container that has the most bytes */
};

/* A stack's slots and the lost blocks have nothing in common. */
static bool has_its_blocks_as_elements(const struct holder *holder) {
    return language_has_container(holder->language, holder->name) || holder->kind == STEP_FIELD ||
           holder->kind <= ROOT_TLS || holder->kind == ROOT_CYCLE;
}

/* For a sheet that is no difference, the change is all that it has. */
enum side { SIDE_BEFORE, SIDE_CHANGE, SIDE_AFTER };

static double figure_on(const struct sheet *sheet, const struct stack *stack, enum side side,
                        enum figure figure) {
    int64_t before = sheet_before(sheet, stack, figure), change = stack->figures[figure];
    const int64_t values[] = {
        [SIDE_BEFORE] = before, [SIDE_CHANGE] = change, [SIDE_AFTER] = before + change};
    return (double)values[side];
}

static struct node *count(const struct sheet *sheet, enum side side) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct node *nodes = must_calloc(snapshot->holders.count + 1, sizeof *nodes);
    VEC_EACH (stack, snapshot->stacks) {
        struct node *node = &nodes[sheet_row(sheet, stack)->holder];
        node->blocks += figure_on(sheet, stack, side, LIVE_BLOCKS);
        node->bytes += figure_on(sheet, stack, side, LIVE_BYTES);
    }
    for (uint32_t id = (uint32_t)snapshot->holders.count; id; id--) {
        const struct holder *holder = holder_at(snapshot, id);
        struct node *node = &nodes[id], *parent = &nodes[holder->parent];
        if (holder->kind <= LEAF_TYPE) {
            node->blocks = fabs(node->blocks);
            node->bytes = fabs(node->bytes);
        }
        parent->blocks += node->blocks;
        parent->bytes += node->bytes;
        if (holder->kind == LEAF_TYPE)
            parent->elements = fmax(parent->elements, node->blocks);
        else if (holder->kind == STEP_BLOCK &&
                 has_its_blocks_as_elements(holder_at(snapshot, holder->parent)))
            parent->elements = fmax(parent->elements, node->elements);
    }
    return nodes;
}

static bool belongs_to(const struct node *node, const struct node *container) {
    if (node->bytes * SMALL_PARTS < container->bytes)
        return true;
    return node->blocks * MOST_ELEMENTS_PER_BLOCK >= container->elements &&
           node->elements <= container->elements * MOST_BLOCKS_PER_ELEMENT;
}

/* Whether the container's new elements have as many of the holder's as its old ones had. */
static bool keeps_pace(const struct node *changes, const struct node *before, uint32_t id,
                       uint32_t container) {
    if (!before || before[container].elements < FEWEST_ELEMENTS || !before[id].elements)
        return false;
    double for_each_old = before[id].elements / before[container].elements;
    double for_each_new = changes[id].elements / changes[container].elements;
    return fabs(for_each_new - for_each_old) * STEADY_PARTS < for_each_old;
}

/* `before` is NULL unless the nodes are changes. */
static void assign(const struct snapshot *snapshot, struct node *nodes, const struct node *before) {
    nodes[0] = (struct node){0};
    for (uint32_t id = 1; id <= snapshot->holders.count; id++) {
        const struct holder *holder = holder_at(snapshot, id);
        struct node *node = &nodes[id], *parent = &nodes[holder->parent];
        bool is_leaf = holder->kind >= LEAF_TYPE;
        if (parent->container && (is_leaf || belongs_to(node, &nodes[parent->container]) ||
                                  keeps_pace(nodes, before, id, parent->container))) {
            node->container = parent->container;
            if (node->bytes > nodes[parent->largest_part].bytes)
                parent->largest_part = id;
        } else if (!is_leaf && node->elements >= FEWEST_ELEMENTS) {
            node->container = id;
        }
    }
}

/* As against a lambda, a size, or the function that made them. */
static bool names_a_type(const struct holder *step) {
    return !language_has_container(step->language, step->name) && !strchr("({", *step->name) &&
           !text_ends(step->name, "()");
}

/* The first step with a type on the way to most of its bytes; or else the first step of all. */
static uint32_t elements_of(const struct snapshot *snapshot, const struct node *nodes,
                            uint32_t container) {
    uint32_t first = 0, last = container;
    for (uint32_t id = container; id; id = nodes[id].largest_part) {
        const struct holder *holder = holder_at(snapshot, id);
        if (holder->kind == LEAF_SIZE || (first && nodes[id].bytes * 2 < nodes[container].bytes))
            break;
        if (holder->kind == STEP_BLOCK && names_a_type(holder))
            return id;
        if (holder->kind == STEP_BLOCK && !first)
            first = id;
        last = id;
    }
    return first ? first : last;
}

/* Sets the rows that are still 0. */
static void find_rows(const struct sheet *sheet, enum side side, uint32_t *rows) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct node *nodes = count(sheet, side);
    struct node *before = NULL;
    if (side == SIDE_CHANGE && sheet->difference)
        before = count(sheet, SIDE_BEFORE);
    uint32_t *shown = must_calloc(snapshot->holders.count + 1, sizeof *shown);
    assign(snapshot, nodes, before);
    for (uint32_t id = 1; id <= snapshot->holders.count; id++) {
        if (nodes[id].container == id)
            shown[id] = elements_of(snapshot, nodes, id);
        if (!rows[id])
            rows[id] = shown[nodes[id].container];
    }
    free(shown);
    free(before);
    free(nodes);
}

/* A row in doubt shows no path, so those under one doubt that have like blocks would read the same.
 * They all become the largest of them. */
static void merge_alike_in_doubt(const struct sheet *sheet, uint32_t *rows) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct node *nodes = count(sheet, SIDE_CHANGE);
    struct arena arena = {0};
    struct names wordings = {0};
    VEC(uint32_t) largest = {0}; /* by wording */
    uint32_t *wording_of =
        must_calloc(snapshot->holders.count + 1, sizeof *wording_of); /* by row, from 1 */
    for (uint32_t id = 1; id <= snapshot->holders.count; id++) {
        uint32_t row = rows[id], doubted = holder_doubted(snapshot, row);
        if (!doubted || wording_of[row])
            continue;
        const char *structure = holder_rows_structure(&arena, snapshot, row);
        uint32_t wording =
            names_id(&wordings, &arena, arena_printf(&arena, "%u %s", doubted, structure));
        wording_of[row] = wording + 1;
        if (wording == largest.count)
            VEC_PUSH(largest, row);
        else if (nodes[row].bytes > nodes[largest.items[wording]].bytes)
            largest.items[wording] = row;
    }
    for (uint32_t id = 1; largest.count && id <= snapshot->holders.count; id++)
        if (wording_of[rows[id]])
            rows[id] = largest.items[wording_of[rows[id]] - 1];
    free(wording_of);
    VEC_FREE(largest);
    names_release(&wordings);
    arena_release(&arena);
    free(nodes);
}

uint32_t *containers_find(const struct sheet *sheet) {
    size_t holder_count = sheet->snapshot->holders.count;
    uint32_t *rows = must_calloc(holder_count + 1, sizeof *rows);
    find_rows(sheet, SIDE_CHANGE, rows);
    if (sheet->difference)
        find_rows(sheet, SIDE_AFTER, rows);
    for (uint32_t id = 1; id <= holder_count; id++)
        if (!rows[id])
            rows[id] = id;
    merge_alike_in_doubt(sheet, rows);
    return rows;
}
