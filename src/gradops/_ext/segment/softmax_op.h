/* The arithmetic that cl/segment/softmax.cl has. */
#pragma once

#include "simd/real.h"
#include "segment/softmax_op.cl"
