#include "cli/treemap.h"

#include <math.h>
#include <stdbool.h>

/* How far from a square the worse end of a row is, if the row has this area and lies along a side
 * of this length. */
static double worst_aspect(double largest, double smallest, double area, double side) {
    double square = (area / side) * (area / side);
    return fmax(largest / square, square / smallest);
}

/* Lays rows along the shorter side of what is left, and ends each when one more tile would make its
 * shapes worse. */
void treemap_lay_out(const uint64_t *sizes, size_t count, struct tile space, struct tile *out) {
    uint64_t left = 0;
    for (size_t i = 0; i < count; i++)
        left += sizes[i];
    for (size_t first = 0, end; first < count; first = end) {
        double scale = space.width * space.height / (double)left;
        bool upright = space.width >= space.height;
        double side = upright ? space.height : space.width, best = INFINITY;
        uint64_t row = 0;
        for (end = first; end < count; row += sizes[end++]) {
            double aspect = worst_aspect((double)sizes[first] * scale, (double)sizes[end] * scale,
                                         (double)(row + sizes[end]) * scale, side);
            if (aspect > best)
                break;
            best = aspect;
        }
        double depth = (upright ? space.width : space.height) * (double)row / (double)left,
               along = 0;
        for (size_t i = first; i < end; i++) {
            double length = side * (double)sizes[i] / (double)row;
            out[i] = upright ? (struct tile){space.x, space.y + along, depth, length}
                             : (struct tile){space.x + along, space.y, length, depth};
            along += length;
        }
        *(upright ? &space.x : &space.y) += depth;
        *(upright ? &space.width : &space.height) -= depth;
        left -= row;
    }
}
