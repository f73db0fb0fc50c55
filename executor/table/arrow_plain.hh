// The few types that Copse's columns have, for each of Arrow's many. Parquet and frames share this,
// so that a table is typed alike in both.
#pragma once

#include <arrow/compute/exec.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

extern "C" {
#include "common/error.h"
}
// The standard streams have a member of that name.
#undef fail

template <typename Body> bool guarded(struct error *error, Body body) {
    try {
        arrow::Status status = body();
        return status.ok() || fail_as(error, ERROR_FAILED, "%s", status.message().c_str());
    } catch (const std::exception &exception) {
        return fail_as(error, ERROR_FAILED, "%s", exception.what());
    }
}

bool is_uuid(const arrow::DataType &type);
// FORMAT_UUID, FORMAT_JSON or nullptr.
const char *logical_format(const arrow::DataType &type);

std::shared_ptr<arrow::DataType> plain_type(const std::shared_ptr<arrow::DataType> &type);
arrow::Result<std::shared_ptr<arrow::Array>> plain_array(std::shared_ptr<arrow::Array> array,
                                                         arrow::compute::ExecContext *context);
