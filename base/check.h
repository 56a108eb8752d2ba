/* base/check.h: checks of the program's own invariants. The test builds define TARN_CHECKS, and
 * abort when one fails. The release build compiles them, so that they cannot rot, and drops them.
 */
#pragma once

#include <assert.h>

#ifdef TARN_CHECKS
#define CHECKS_ON 1
#define INVARIANT(condition) assert(condition)
#else
#define CHECKS_ON 0
#define INVARIANT(condition) ((void)(0 && (condition)))
#endif
