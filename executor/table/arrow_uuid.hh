// UUIDs as Parquet stores them, and in their standard spelling.
#pragma once

#include <arrow/array.h>
#include <arrow/result.h>

arrow::Result<std::shared_ptr<arrow::Array>> uuids_to_text(const arrow::Array &uuids,
                                                           arrow::MemoryPool *pool);
// The text must be what uuids_to_text gives.
arrow::Result<std::shared_ptr<arrow::Array>> uuids_from_text(const arrow::Array &text,
                                                             arrow::MemoryPool *pool);
