/* Mending the journal's file before it is opened. What is damaged is set aside, never deleted. */
#pragma once

#include "scheduler/journal/database.h"

/* Logs what it does. `facts` stand in for those that cannot be read, and `stamp` goes into the
 * names of what is set aside. */
bool salvage_journal(const char *path, struct database_facts facts, uint64_t stamp,
                     struct error *error);
