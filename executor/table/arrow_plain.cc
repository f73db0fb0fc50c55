#include "executor/table/arrow_plain.hh"
#include "executor/table/arrow_uuid.hh"

#include <arrow/array.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>

extern "C" {
#include "executor/table/arrow_parquet.h"
}

namespace {

bool is_extension(const arrow::DataType &type, const char *name) {
    return type.id() == arrow::Type::EXTENSION &&
           static_cast<const arrow::ExtensionType &>(type).extension_name() == name;
}

} // namespace

std::shared_ptr<arrow::DataType> plain_type(const std::shared_ptr<arrow::DataType> &type) {
    if (is_uuid(*type))
        return arrow::utf8();
    switch (type->id()) {
    case arrow::Type::DICTIONARY:
        return plain_type(static_cast<const arrow::DictionaryType &>(*type).value_type());
    case arrow::Type::EXTENSION:
        return plain_type(static_cast<const arrow::ExtensionType &>(*type).storage_type());
    case arrow::Type::LARGE_STRING:
    case arrow::Type::STRING_VIEW: return arrow::utf8();
    case arrow::Type::LARGE_BINARY:
    case arrow::Type::BINARY_VIEW:
    case arrow::Type::FIXED_SIZE_BINARY: return arrow::binary();
    case arrow::Type::HALF_FLOAT: return arrow::float32();
    default: return type;
    }
}

arrow::Result<std::shared_ptr<arrow::Array>> plain_array(std::shared_ptr<arrow::Array> array,
                                                         arrow::compute::ExecContext *context) {
    auto type = plain_type(array->type());
    if (array->type()->Equals(type))
        return array;
    if (is_uuid(*array->type()))
        return uuids_to_text(*array, context->memory_pool());
    // Arrow cannot decode a dictionary of views, such as Polars makes, in one step.
    if (array->type_id() == arrow::Type::DICTIONARY) {
        const auto &coded = static_cast<const arrow::DictionaryArray &>(*array);
        ARROW_ASSIGN_OR_RAISE(auto values, plain_array(coded.dictionary(), context));
        return arrow::compute::Take(*values, *coded.indices(), arrow::compute::TakeOptions(),
                                    context);
    }
    return arrow::compute::Cast(*array, type, arrow::compute::CastOptions(), context);
}

bool is_uuid(const arrow::DataType &type) {
    return is_extension(type, "arrow.uuid");
}

const char *logical_format(const arrow::DataType &type) {
    return is_uuid(type) ? FORMAT_UUID : is_extension(type, "arrow.json") ? FORMAT_JSON : nullptr;
}
