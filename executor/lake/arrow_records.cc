#include "executor/table/arrow_flat.hh"
#include "executor/table/arrow_source.hh"

#include <arrow/array.h>
#include <parquet/arrow/reader.h>

extern "C" {
#include "executor/lake/arrow_records.h"
}

using arrow::Status;

namespace {

constexpr int64_t batch_rows = 1024;

template <typename Array> const Array &as(const arrow::Array &array) {
    return static_cast<const Array &>(array);
}

json_t *text_of(std::string_view text) {
    json_t *string = json_stringn(text.data(), text.size());
    return string != nullptr ? string : json_null();
}

json_t *to_json(const arrow::Array &array, int64_t row);

json_t *object_of(const arrow::StructArray &members, int64_t row) {
    json_t *object = json_object();
    for (int i = 0; i < members.num_fields(); i++)
        if (members.field(i)->IsValid(row))
            json_object_set_new(object, members.type()->field(i)->name().c_str(),
                                to_json(*members.field(i), row));
    return object;
}

json_t *object_of(const arrow::MapArray &maps, int64_t row) {
    json_t *object = json_object();
    for (int64_t i = maps.value_offset(row); i < maps.value_offset(row + 1); i++) {
        json_t *key = to_json(*maps.keys(), i);
        json_object_set_new(object, json_string_value(key), to_json(*maps.items(), i));
        json_decref(key);
    }
    return object;
}

json_t *array_of(const Lists &lists, int64_t row) {
    json_t *array = json_array();
    for (int64_t i = 0; i < lists.length(row); i++)
        json_array_append_new(array, to_json(*lists.values(), lists.start(row) + i));
    return array;
}

json_t *to_json(const arrow::Array &array, int64_t row) {
    switch (array.IsNull(row) ? arrow::Type::NA : array.type_id()) {
    case arrow::Type::STRUCT: return object_of(as<arrow::StructArray>(array), row);
    case arrow::Type::MAP: return object_of(as<arrow::MapArray>(array), row);
    case arrow::Type::LIST:
    case arrow::Type::LARGE_LIST: return array_of(Lists(array), row);
    case arrow::Type::STRING:
    case arrow::Type::BINARY: return text_of(as<arrow::BinaryArray>(array).GetView(row));
    case arrow::Type::LARGE_STRING: return text_of(as<arrow::LargeStringArray>(array).GetView(row));
    case arrow::Type::STRING_VIEW: return text_of(as<arrow::StringViewArray>(array).GetView(row));
    case arrow::Type::INT32: return json_integer(as<arrow::Int32Array>(array).Value(row));
    case arrow::Type::INT64: return json_integer(as<arrow::Int64Array>(array).Value(row));
    case arrow::Type::BOOL: return json_boolean(as<arrow::BooleanArray>(array).Value(row));
    default: return json_null();
    }
}

std::vector<int> leaves_within(const parquet::SchemaDescriptor &schema,
                               const char *const *members) {
    std::vector<int> leaves;
    for (int leaf = 0; leaf < schema.num_columns(); leaf++) {
        std::string path = schema.Column(leaf)->path()->ToDotString() + ".";
        for (const char *const *member = members; *member != nullptr; member++)
            if (path.starts_with(std::string(*member) + "."))
                leaves.push_back(leaf);
    }
    return leaves;
}

} // namespace

bool arrow_read_records(store_file *file, const char *const *members,
                        bool (*visit)(void *context, const json_t *row, struct error *error),
                        void *context, struct error *error) {
    bool ok = true;
    return guarded(error,
                   [&] {
                       ARROW_ASSIGN_OR_RAISE(
                           auto reader,
                           open_parquet_source(file, nullptr, arrow::system_memory_pool()));
                       auto leaves =
                           leaves_within(*reader->parquet_reader()->metadata()->schema(), members);
                       reader->set_batch_size(batch_rows);
                       for (int group = 0;
                            ok && !leaves.empty() && group < reader->num_row_groups(); group++) {
                           ARROW_ASSIGN_OR_RAISE(auto batches,
                                                 reader->GetRecordBatchReader({group}, leaves));
                           for (auto next : *batches) {
                               ARROW_ASSIGN_OR_RAISE(auto batch, next);
                               ARROW_RETURN_NOT_OK(batch->ValidateFull());
                               ARROW_ASSIGN_OR_RAISE(auto rows, batch->ToStructArray());
                               for (int64_t row = 0; ok && row < rows->length(); row++) {
                                   json_t *record = object_of(*rows, row);
                                   ok = visit(context, record, error);
                                   json_decref(record);
                               }
                               if (!ok)
                                   break;
                           }
                       }
                       return Status::OK();
                   }) &&
           ok;
}
