/* Expands steps.def with the macros that are defined, takes the others as empty, and undefines all.
 * So it is meant to be included many times. */
#ifndef RECORD
#define RECORD(name, fields)
#endif
#ifndef STEP
#define STEP(NAME, name, arguments, report)
#endif
#ifndef NOTE
#define NOTE(NAME, name, record)
#endif

#include "proto/steps/steps.def"

#undef RECORD
#undef STEP
#undef NOTE
#undef VALUE
#undef ONE
#undef LIST
#undef INPUT
#undef INPUTS
