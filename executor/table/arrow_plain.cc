#include "executor/table/arrow_plain.hh"
#include "executor/table/arrow_uuid.hh"

#include <arrow/array.h>
#include <arrow/c/bridge.h>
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

std::shared_ptr<arrow::DataType> plain(const std::shared_ptr<arrow::DataType> &type) {
    if (is_uuid(*type))
        return arrow::utf8();
    switch (type->id()) {
    case arrow::Type::DICTIONARY:
        return plain(static_cast<const arrow::DictionaryType &>(*type).value_type());
    case arrow::Type::EXTENSION:
        return plain(static_cast<const arrow::ExtensionType &>(*type).storage_type());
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
    auto type = plain(array->type());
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

} // namespace

bool is_uuid(const arrow::DataType &type) {
    return is_extension(type, "arrow.uuid");
}

const char *logical_format(const arrow::DataType &type) {
    return is_uuid(type) ? FORMAT_UUID : is_extension(type, "arrow.json") ? FORMAT_JSON : nullptr;
}

std::shared_ptr<arrow::Schema> plain_schema(const arrow::Schema &schema) {
    arrow::FieldVector fields;
    for (const auto &field : schema.fields())
        fields.push_back(arrow::field(field->name(), plain(field->type())));
    return arrow::schema(fields);
}

arrow::Status export_plain_batch(const arrow::RecordBatch &batch,
                                 const std::shared_ptr<arrow::Schema> &schema,
                                 arrow::MemoryPool *pool, ArrowArray *out) {
    ARROW_RETURN_NOT_OK(batch.Validate());
    arrow::compute::ExecContext context(pool);
    arrow::ArrayVector columns = batch.columns();
    for (auto &column : columns) {
        ARROW_ASSIGN_OR_RAISE(column, plain_array(column, &context));
    }
    return arrow::ExportRecordBatch(*arrow::RecordBatch::Make(schema, batch.num_rows(), columns),
                                    out);
}
