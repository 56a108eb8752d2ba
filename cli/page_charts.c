/* cli/page_charts.c: the page's pictures: the treemap, and a table's size over time. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/page_parts.h"
#include "cli/treemap.h"
#include "cli/worth.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The map is laid out for this shape, and stretched to the window's. A table with less than one
 * part in MOST_TILES of the bytes would be a speck, so such tables share a tile. */
enum { MAP_WIDTH = 900, MAP_HEIGHT = 480, LETTER_WIDTH = 7, MOST_TILES = 2500 };
enum { TREND_WIDTH = 1000, TREND_HEIGHT = 200 };

void page_add_bands(const struct page *page, const struct gc_tally *classes) {
    uint64_t total = gc_classes_total(classes).bytes;
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        if (classes[kind].bytes > 0)
            buf_printf(page->out, "<i class=\"%s\" style=\"flex:%.1f\"></i>", file_class_name(kind),
                       1000 * (double)classes[kind].bytes / (double)total);
}

/* What gets a tile: a table, a folder outside any table, or the rest of either. */
struct region {
    const char *prefix; /* NULL for a rest ... */
    char title[64];     /* ... which has this instead */
    size_t card;        /* or SIZE_MAX */
    struct gc_tally classes[CLASS_COUNT];
};

struct regions {
    struct region *items;
    size_t count;
};

static uint64_t size_of(const struct region *region) {
    return gc_classes_total(region->classes).bytes;
}

static int compare_size(const void *left, const void *right) {
    const struct region *a = left, *b = right;
    if (size_of(a) != size_of(b))
        return size_of(a) < size_of(b) ? 1 : -1;
    return (a->card > b->card) - (a->card < b->card);
}

static void add_region(struct regions *regions, const struct region *region) {
    if (size_of(region) > 0)
        *ARRAY_ADD(regions->items, regions->count) = *region;
}

static struct regions find_regions(const struct page *page) {
    const struct gc_report *report = page->report;
    uint64_t least = gc_classes_total(report->classes).bytes / MOST_TILES;
    struct regions regions = {0};
    struct region small = {.card = SIZE_MAX},
                  rest = {.title = "outside any table", .card = SIZE_MAX};
    size_t small_count = 0;
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        rest.classes[kind] = report->classes[kind];
    for (size_t i = 0; i < report->table_count; i++) {
        const struct gc_table_report *table = &report->tables[i];
        struct region region = {.prefix = table->root, .card = i < page->listed ? i : SIZE_MAX};
        bool is_small = gc_classes_total(table->classes).bytes < least;
        small_count += is_small;
        for (int kind = 0; kind < CLASS_COUNT; kind++) {
            tally_add(&(is_small ? &small : &region)->classes[kind], table->classes[kind]);
            rest.classes[kind].bytes -= table->classes[kind].bytes;
        }
        add_region(&regions, &region);
    }
    for (size_t i = 0; i < report->unmanaged.folder_count; i++) {
        const struct gc_folder *folder = &report->unmanaged.folders[i];
        if (folder->cause != UNMANAGED_OUTSIDE || folder->tally.bytes < least ||
            !*job_path(page->job, folder->prefix))
            continue;
        add_region(&regions, &(struct region){.prefix = folder->prefix,
                                              .card = SIZE_MAX,
                                              .classes[CLASS_UNMANAGED] = folder->tally});
        rest.classes[CLASS_UNMANAGED].bytes -= folder->tally.bytes;
        snprintf(rest.title, sizeof rest.title, "other files outside tables");
    }
    snprintf(small.title, sizeof small.title, "%s small table%s", format_number(small_count).text,
             small_count == 1 ? "" : "s");
    add_region(&regions, &small);
    add_region(&regions, &rest);
    if (regions.count > 1)
        qsort(regions.items, regions.count, sizeof *regions.items, compare_size);
    return regions;
}

static void add_region_name(const struct page *page, const struct region *region) {
    if (region->prefix)
        page_add_name(page, region->prefix);
    else
        page_add_text(page, region->title);
}

static void add_tile(const struct page *page, const struct region *region, struct tile tile) {
    struct buf *out = page->out;
    buf_printf(out, "<a%s style=\"left:%.3f%%;top:%.3f%%;width:%.3f%%;height:%.3f%%\"",
               tile.height > tile.width ? " class=\"tall\"" : "", 100 * tile.x / MAP_WIDTH,
               100 * tile.y / MAP_HEIGHT, 100 * tile.width / MAP_WIDTH,
               100 * tile.height / MAP_HEIGHT);
    if (region->card != SIZE_MAX)
        buf_printf(out, " href=\"#t%zu\"", region->card);
    buf_add_text(out, " title=\"");
    add_region_name(page, region);
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        if (region->classes[kind].bytes > 0)
            buf_printf(out, "&#10;%s %s", file_class_name(kind),
                       format_size(region->classes[kind].bytes).text);
    buf_add_text(out, "\">");
    page_add_bands(page, region->classes);
    if (tile.width >= 40 && tile.height >= 40) {
        buf_add_text(out, "<span><bdi>");
        /* A narrow tile has room only for the name's last part. */
        const char *path = region->prefix ? job_path(page->job, region->prefix) : "";
        char *last = xstrndup(path, *path ? strlen(path) - 1 : 0);
        if (*last && tile.width < (double)(LETTER_WIDTH * strlen(last)))
            page_add_text(page, key_name(last));
        else
            add_region_name(page, region);
        free(last);
        buf_printf(out, "</bdi><b>%s</b></span>", format_size(size_of(region)).text);
    }
    buf_add_text(out, "</a>\n");
}

void page_add_treemap(const struct page *page) {
    struct regions regions = find_regions(page);
    if (regions.count == 0)
        return;
    uint64_t *sizes = xcalloc(regions.count, sizeof *sizes);
    struct tile *tiles = xcalloc(regions.count, sizeof *tiles);
    for (size_t i = 0; i < regions.count; i++)
        sizes[i] = size_of(&regions.items[i]);
    treemap_lay_out(sizes, regions.count, (struct tile){0, 0, MAP_WIDTH, MAP_HEIGHT}, tiles);
    buf_printf(page->out, "<div class=\"map%s\">\n", regions.count <= 2 ? " low" : "");
    for (size_t i = 0; i < regions.count; i++)
        add_tile(page, &regions.items[i], tiles[i]);
    buf_add_text(page->out, "</div>\n");
    free(tiles);
    free(sizes);
    free(regions.items);
}

/* A size holds until the next version, so the area has steps. The last version gets a twentieth of
 * the width, or it could not be seen. */
static void add_area(const struct page *page, const struct gc_table_report *table, uint64_t peak,
                     bool with_dropped) {
    const struct gc_trend_point *points = table->trend;
    int64_t span_ms = MAX(points[table->trend_count - 1].time_ms - points[0].time_ms, 1);
    buf_printf(page->out, "<path%s d=\"M0 %d", with_dropped ? " class=\"dropped\"" : "",
               TREND_HEIGHT);
    for (size_t i = 0; i < table->trend_count; i++) {
        uint64_t bytes = points[i].live_bytes + (with_dropped ? points[i].dropped_bytes : 0);
        buf_printf(page->out, "H%.0fV%.0f",
                   0.95 * TREND_WIDTH * (double)(points[i].time_ms - points[0].time_ms) /
                       (double)span_ms,
                   TREND_HEIGHT * (1 - (double)bytes / (double)peak));
    }
    buf_printf(page->out, "H%dV%dZ\"/>", TREND_WIDTH, TREND_HEIGHT);
}

void page_add_trend(const struct page *page, const struct gc_table_report *table) {
    uint64_t peak = 0;
    for (size_t i = 0; i < table->trend_count; i++)
        peak = MAX(peak, table->trend[i].live_bytes + table->trend[i].dropped_bytes);
    if (peak == 0)
        return;
    const struct gc_trend_point *first = table->trend, *last = &first[table->trend_count - 1];
    buf_printf(page->out,
               "<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\" role=\"img\"><title>Live "
               "data went from %s to %s</title>",
               TREND_WIDTH, TREND_HEIGHT, format_size(first->live_bytes).text,
               format_size(last->live_bytes).text);
    add_area(page, table, peak, true);
    add_area(page, table, peak, false);
    /* Within one day the ends are told by the time of day, and else by the date. */
    bool one_day = first->time_ms / DAY_MS == last->time_ms / DAY_MS;
    buf_printf(page->out,
               "</svg><div class=\"line\"><small>%.10s%s%.*s</small><small>peak "
               "%s</small><small>%.*s</small></div>",
               format_time(first->time_ms).text, one_day ? " " : "", one_day ? 5 : 0,
               &format_time(first->time_ms).text[11], format_size(peak).text, one_day ? 5 : 10,
               &format_time(last->time_ms).text[one_day ? 11 : 0]);
}
