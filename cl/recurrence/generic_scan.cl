// A scan whose order is free, along the middle axis of (outer, length, inner). An axis that is
// shared among work-groups takes two passes. The first leaves the map of each span,
// generic_carries.cl combines those, and the second starts from them.
//
// OPTIONS    `given`, or the same as constants
// UNORDERED  a first pass whose maps commute: each lane combines its own, and then the tile
//
// The file that includes this one says what is computed:
//   RULE                    how the maps of spans are combined
//   EXTRA_ARRAYS, EXTRA_SCALARS, OPEN_EXTRA  further arguments, which become the extra_t `extra`
//   fetch                   loads the fetched_t of a run
//   enter, visit, leave     for a track: its first map, each run, and its end in the work-group

INLINE run_t find_run(const sweep_t *sweep, tiling_t tiling, int step, int steps) {
    const thread_coord_t coord = sweep->tile.coord;
    const extent_t extent = sweep->extent;
    run_t run = {coord.row + coord.tile_row, coord.column, (index_t)coord.span * tiling.steps};
    if (extent.tiles == 1) run.row += step * tiling.rows;
    else run.tile += sweep->options.backward ? steps - 1 - step : step;
    run.position = (run.tile * tiling.depth + coord.run) * RUN;
    if (sweep->options.lines && extent.skewed)
        run.position -= run.row * (uint)extent.pitch & RUN - 1;
    const int low = clamp(-run.position, (index_t)0, (index_t)RUN);
    const int high = clamp((index_t)extent.length - run.position, (index_t)0, (index_t)RUN);
    run.has_track = coord.active && step < steps && run.row < (index_t)extent.outer;
    run.present = run.has_track ? (1 << high) - (1 << low) : 0;
    return run;
}

KERNEL generic_scan(ARRAY(uchar, dst), ARRAY(map_t, maps), ARRAY(const uchar, factors),
                    ARRAY(const uchar, terms), EXTRA_ARRAYS, options_t given, extent_t extent,
                    tiling_t tiling EXTRA_SCALARS) {
    OPEN(uchar, dst);
    OPEN(map_t, maps);
    OPEN(const uchar, factors);
    OPEN(const uchar, terms);
    OPEN_EXTRA;
    local map_scratch_t scratch;
    const options_t options = OPTIONS;
    if (options.lines) extent.inner = tiling.width = tiling.column_tiles = 1;

    const bool whole = extent.tiles == 1;
    const thread_coord_t coord = find_coord(tiling, GROUP_ID, whole, extent.inner);
    const sweep_t sweep = {
        options, extent, {coord, tiling.depth, tiling.width, &scratch}, tiling.spans,
        factors, terms, dst,
    };
    const long steps_left = whole ? ceil_div(extent.outer - coord.row, tiling.rows)
                                  : extent.tiles - (long)coord.span * tiling.steps;
    const int steps = min((long)tiling.steps, steps_left);

    run_t next = find_run(&sweep, tiling, 0, steps);
    fetched_t fetched = fetch(&sweep, &extra, next);
    const int span = span_number(&sweep, options.backward);
    maps += element_of(&sweep, next, tiling.spans, span);
    track_t track = {identity(RULE)};
    for (int step = 0; step < steps; step++) {
        const run_t run = next;
        if (whole || step == 0) {
            track = (track_t){identity(RULE)};
            if (!options.totals && run.has_track) {
                track.carry = enter(&sweep, &extra, run);
                if (span) track.carry = combine(RULE | flags_of(&options), track.carry, *maps);
            }
        }
        // The next run travels while this one is scanned.
        const fetched_t own = fetched;
        next = find_run(&sweep, tiling, step + 1, steps);
        fetched = fetch(&sweep, &extra, next);
        visit(&sweep, &extra, run, &own, &track);
        if (!UNORDERED && (whole || step == steps - 1)) {
            if (!options.totals) leave(&sweep, &extra, run, &track);
            else if (maps_buffer && speaks_for_track(&sweep, run)) *maps = track.carry;
        }
    }
#if UNORDERED
    map_t all = identity(RULE);
    block_scan(RULE, sweep.tile, false, track.carry, &all);
    if (speaks_for_track(&sweep, find_run(&sweep, tiling, 0, steps))) *maps = all;
#endif
}
