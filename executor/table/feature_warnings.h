/* Warnings about columns that can be read, but are likely not what the user meant. */
#pragma once

#include "executor/table/settle.h"

void warn_about_features(const struct settling *settling, const struct schema *schema);
void warn_about_columns_beside_sparse(const struct settling *settling);
