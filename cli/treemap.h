/* cli/treemap.h: cuts a rectangle into tiles of given areas, each as near a square as may be. Pure.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tile {
    double x, y, width, height;
};

/* `sizes` are above 0, the largest first. Fills one tile for each. */
void treemap_lay_out(const uint64_t *sizes, size_t count, struct tile space, struct tile *out);
