"""The arithmetic that the processor shares with the devices. See lanes.h and cl/recurrence/."""

cdef extern from "recurrence/lanes.h" nogil:
    enum:
        AFFINE, PRODUCT, MAXIMUM, ADJOINT, RANGED, DECAYING, TWO_PARTS
        STEPS_OF_A_RUN, LEVELS, IN_ORDER

    ctypedef struct number_t:
        double re, im
    ctypedef struct scaled_t:
        number_t value
        long exponent
    ctypedef struct power_t:
        double third, rest
    ctypedef struct spread_t:
        pass
    ctypedef struct map_t:
        scaled_t gain, offset
        long flags
    ctypedef struct measure_t:
        pass
    ctypedef struct levels_t:
        map_t totals[LEVELS]
    ctypedef struct Carry "carry_t":
        scaled_t state
        levels_t levels
    ctypedef struct chains_t:
        const double* a
        const double* b
        double* out
        Py_ssize_t a_pitch, pitch, plane, steps
    ctypedef struct lanes_t:
        double* gain
        double* offset
        double* least
        double* most
        double* state
        long* exponent
    ctypedef struct run_t:
        const chains_t* chains
        Py_ssize_t lane
        int count

    double larger(double kept, double other)
    scaled_t plain(number_t x)
    number_t conjugate(number_t x)
    number_t sum_of(int rule, number_t x, number_t y)
    number_t product_of(int rule, number_t x, number_t y)
    bint is_wild(spread_t spread)
    power_t power_of_two(long exponent)
    number_t magnified(int rule, number_t x, power_t by)

    long runs_of_level(int level)
    number_t first_state(int rule)
    bint is_recurrence(int rule)
    bint pass_over(int rule, map_t map, scaled_t* h)
    long flags_of_factors(int rule, spread_t factors)
    map_t settled(int rule, map_t map)
    void open_levels(int rule, levels_t* levels, scaled_t h)
    map_t identity_map(int rule)
    scaled_t close_levels(int rule, levels_t* levels, long runs, scaled_t h)

    bint is_wary(int rule)
    Py_ssize_t cross_lanes(
        int rule, lanes_t lanes, Py_ssize_t lane, Py_ssize_t step, Py_ssize_t count, bint is_serial,
        bint passes, bint folds, Carry* carry,
    )
    void cross_run(
        int rule, run_t run, measure_t measure, bint begins, bint passes, scaled_t* h,
        bint folds, map_t* total,
    )
    void put_scaled_products(int rule, run_t run, scaled_t before)
    bint is_wild_gradient(int rule, spread_t spread, scaled_t before, scaled_t h)
    void put_scaled_gradients(int rule, run_t run, scaled_t before, scaled_t h)

    double reduce_exp(double x, double* scale)
    double small_exp(double r)
    double reduce_log1p(double x, double* k, double* f)
    double finish_log1p(double s, double k, double f)
    double gap_of(double x, double peak)
    double decay_of(bint rises, double ratio)
    double weighed(bint is_absent, double weight, double total)

    number_t get_number(int rule, const double* at, Py_ssize_t plane)
    void set_number(int rule, double* at, Py_ssize_t plane, number_t x)
    spread_t spread_of(lanes_t lanes, Py_ssize_t lane)
    measure_t measure_of(int rule, lanes_t lanes, Py_ssize_t lane, Py_ssize_t plane)
    void measure_lanes(
        int rule, chains_t c, lanes_t lanes, Py_ssize_t done, int n, bint exclusive, bint watched
    )
    void measure_steadily(int rule, chains_t c, lanes_t lanes, Py_ssize_t done, int n)
    void walk_lanes(int rule, chains_t c, double* states, Py_ssize_t done, int n, bint puts)
    void weigh_lanes(
        int rule, chains_t c, lanes_t before, double* states, Py_ssize_t done, int n, bint watched
    )
