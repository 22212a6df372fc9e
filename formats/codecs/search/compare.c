/* What encoding did to values. Every level gives the same sums, as a mix of types is chosen by them. */
#include <math.h>

#include "formats/codecs/encoders.h"
#include "formats/codecs/search/lanes.h"

static struct pt_error_sums total(lanes error, lanes signal)
{
    return (struct pt_error_sums){(double)first_lane(sum_across(error)),
                                  (double)first_lane(sum_across(signal))};
}

struct pt_encoding_error AT_LEVEL(compare_values)(const float *values, const float *decoded,
                                                  const float *importance, size_t count)
{
    lanes largest = all(0);
    lanes error = all(0);
    lanes signal = all(0);
    lanes weighted_error = all(0);
    lanes weighted_signal = all(0);
    for (size_t at = 0; at < count; at += 8) {
        lanes value = load_lanes(values + at);
        lanes change = magnitude(subtract(load_lanes(decoded + at), value));
        lanes squared_change = multiply(change, change);
        lanes square = multiply(value, value);
        largest = greater(largest, change);
        error = add(error, squared_change);
        signal = add(signal, square);
        if (importance) {
            weighted_error = add(weighted_error, multiply(load_lanes(importance + at), squared_change));
            weighted_signal = add(weighted_signal, multiply(load_lanes(importance + at), square));
        }
    }
    struct pt_error_sums plain = total(error, signal);
    /* The levels treat a NaN differently in `largest`, but it always reaches the sum. */
    if (!isfinite(plain.error))
        return (struct pt_encoding_error){.largest = INFINITY};
    return (struct pt_encoding_error){first_lane(greatest_across(largest)), plain,
                                      importance ? total(weighted_error, weighted_signal) : plain};
}
