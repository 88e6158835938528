#include "report/html/lead.h"

#include "report/analysis/bill.h"
#include "report/analysis/memory.h"
#include "report/html/values.h"
#include "report/text/json.h"

static void add_findings(struct buffer *out, const struct balance *before,
                         const struct balance *after) {
    struct arena arena = {0};
    struct balance change = balance_change(before, after);
    const char *findings[] = {memory_verdict(&arena, &change),
                              memory_of_threads(&arena, change.facts[FACT_UNJOINED_THREADS], true),
                              memory_of_untouched(&arena, &change),
                              memory_of_closed_files(&arena, &change), NULL};
    const char *bill = bill_text(&arena, before, after);
    if (bill_is_urgent(before, after))
        findings[COUNT_OF(findings) - 1] = bill;
    else
        json_add_text(out, "bill", text_or(bill, ""));
    html_add_texts(out, "findings", findings, COUNT_OF(findings));
    json_add_text(out, "metric", figure_table[balance_lead(&change)].name);
    arena_release(&arena);
}

void html_add_lead(struct buffer *out, const struct snapshot_series *series) {
    const struct packed_snapshot *first = NULL, *last = NULL;
    VEC_EACH (packed, series->snapshots) {
        if (!series_follows(&series->source->entries.items[packed->entry]))
            continue;
        if (!first)
            first = packed;
        else if (!last || balance_is_better_end(&first->balance, &last->balance, &packed->balance))
            last = packed;
    }
    if (!last)
        return;
    buffer_add_text(out, ",\"lead\":{");
    json_add_number(out, "from", first - series->snapshots.items);
    json_add_number(out, "to", last - series->snapshots.items);
    add_findings(out, &first->balance, &last->balance);
    buffer_add_byte(out, '}');
}
