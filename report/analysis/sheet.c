#include "report/analysis/sheet.h"

const char *const matching_names[MATCHINGS] = {
    [MATCH_BY_OFFSET] = "offset", [MATCH_BY_ADDRESS] = "address", [MATCH_BY_NAME] = "name"};

struct sheet *sheet_new(struct snapshot *snapshot, struct family_members *members) {
    if (!snapshot)
        return NULL;
    struct sheet *sheet = must_calloc(1, sizeof *sheet);
    sheet->snapshot = snapshot;
    if (members)
        sheet->members = *members;
    return sheet;
}

struct sheet *sheet_load(struct source *source, const struct source_entry *entry,
                         struct error *err) {
    struct family_members members;
    struct snapshot *snapshot = source_load(source, entry, &members, err);
    return sheet_new(snapshot, &members);
}

struct sheet *sheet_like(const struct sheet *from) {
    struct snapshot *snapshot = snapshot_like(from->snapshot);
    struct sheet *copy = sheet_new(snapshot, NULL);
    VEC_EACH (member, from->members.list)
        members_add(&copy->members, *member);
    if (from->difference) {
        copy->difference = arena_copy(&snapshot->arena, from->difference, sizeof *from->difference);
        copy->difference->before_name = snapshot_intern(snapshot, from->difference->before_name);
        copy->difference->before_label = snapshot_intern(snapshot, from->difference->before_label);
    }
    copy->matched_by = from->matched_by;
    copy->live_title = snapshot_intern(snapshot, from->live_title);
    copy->unsure_bytes = from->unsure_bytes;
    return copy;
}

void sheet_free(struct sheet *sheet) {
    if (!sheet)
        return;
    snapshot_free(sheet->snapshot);
    VEC_FREE(sheet->rows);
    members_release(&sheet->members);
    free(sheet);
}

struct snapshot *sheet_take_snapshot(struct sheet *sheet) {
    if (!sheet)
        return NULL;
    struct snapshot *snapshot = sheet->snapshot;
    sheet->snapshot = NULL;
    sheet_free(sheet);
    return snapshot;
}

struct row *sheet_edit_row(struct sheet *sheet, size_t number) {
    while (sheet->rows.count <= number)
        VEC_PUSH(sheet->rows, (struct row){0});
    return &sheet->rows.items[number];
}
