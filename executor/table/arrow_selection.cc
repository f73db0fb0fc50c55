// The values of flat fields, from the arrays that a file has.
#include "executor/table/arrow_flat.hh"

#include <arrow/array.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension/uuid.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/bit_util.h>
#include <cmath>
#include <sodium.h>

using arrow::Result;
using arrow::Status;
using ArrayPointer = std::shared_ptr<arrow::Array>;
using Kind = FlatField::Kind;

template <typename Visitor> auto Lists::visit(Visitor visitor) const {
    if (array_.type_id() == arrow::Type::LIST)
        return visitor(static_cast<const arrow::ListArray &>(array_));
    if (array_.type_id() == arrow::Type::LARGE_LIST)
        return visitor(static_cast<const arrow::LargeListArray &>(array_));
    return visitor(static_cast<const arrow::FixedSizeListArray &>(array_));
}

int64_t Lists::start(int64_t row) const {
    return visit([&](const auto &lists) -> int64_t { return lists.value_offset(row); });
}

int64_t Lists::length(int64_t row) const {
    return visit([&](const auto &lists) -> int64_t { return lists.value_length(row); });
}

ArrayPointer Lists::values() const {
    return visit([](const auto &lists) -> ArrayPointer { return lists.values(); });
}

Vectors::Vectors(const arrow::Array &array) {
    const auto &members = static_cast<const arrow::StructArray &>(array);
    types = members.field(0), sizes = members.field(1);
    indices = members.field(2), values = members.field(3);
}

bool Vectors::is_sparse(int64_t row) const {
    return static_cast<const arrow::Int8Array &>(*types).Value(row) == 0;
}

int64_t Vectors::width(int64_t row) const {
    if (types->IsNull(row) || values->IsNull(row))
        return -1;
    if (!is_sparse(row))
        return Lists(*values).length(row);
    bool is_sound = sizes->IsValid(row) && indices->IsValid(row) &&
                    Lists(*indices).length(row) == Lists(*values).length(row);
    return is_sound ? static_cast<const arrow::Int32Array &>(*sizes).Value(row) : -1;
}

namespace {

ArrayPointer storage_of(const ArrayPointer &array) {
    return array->type_id() == arrow::Type::EXTENSION
               ? static_cast<const arrow::ExtensionArray &>(*array).storage()
               : array;
}

// Makes the columns of the parts of one list or vector.
class Splitter {
  public:
    Splitter(std::span<const FlatField *const> parts, int64_t first_row,
             arrow::compute::ExecContext *context, arrow::ArrayVector *out)
        : parts_(parts), width_(parts[0]->width), first_row_(first_row), context_(context),
          out_(out) {
    }

    Status split_lists(const arrow::Array &array) {
        Lists lists(array);
        arrow::Int64Builder builder(context_->memory_pool());
        for (int64_t row = 0; row < array.length(); row++) {
            if (array.IsValid(row) && lists.length(row) != width_)
                return fail_ragged(row, lists.length(row));
            ARROW_RETURN_NOT_OK(array.IsValid(row) ? builder.Append(lists.start(row))
                                                   : builder.AppendNull());
        }
        ARROW_ASSIGN_OR_RAISE(auto starts, builder.Finish());
        ARROW_ASSIGN_OR_RAISE(auto values, plain_array(lists.values(), context_));
        for (const FlatField *part : parts_) {
            auto shifted = values->Slice(std::min(part->index, values->length()));
            ARROW_ASSIGN_OR_RAISE(
                out_->emplace_back(),
                arrow::compute::Take(*shifted, *starts, arrow::compute::TakeOptions(), context_));
        }
        return Status::OK();
    }

    // What a sparse row leaves out is zero, since the next row may have it as a dense 0.
    Status split_vectors(const arrow::Array &array) {
        int64_t rows = array.length();
        ARROW_ASSIGN_OR_RAISE(auto valid,
                              arrow::AllocateEmptyBitmap(rows, context_->memory_pool()));
        std::vector<double *> slots(width_);
        for (const FlatField *part : parts_) {
            ARROW_ASSIGN_OR_RAISE(
                std::shared_ptr<arrow::Buffer> numbers,
                arrow::AllocateBuffer(rows * sizeof(double), context_->memory_pool()));
            std::fill_n(slots[part->index] = numbers->mutable_data_as<double>(), rows, 0);
            out_->push_back(std::make_shared<arrow::DoubleArray>(rows, numbers, valid));
        }
        Vectors vectors(array);
        for (int64_t row = 0; row < rows; row++) {
            if (array.IsNull(row))
                continue;
            arrow::bit_util::SetBit(valid->mutable_data(), row);
            ARROW_RETURN_NOT_OK(scatter(vectors, row, slots));
        }
        return Status::OK();
    }

  private:
    template <typename... Words> Status fail_at(int64_t row, Words... words) const {
        return Status::Invalid("row ", first_row_ + row + 1, ": column \"",
                               parts_[0]->name.substr(0, parts_[0]->list_name_size), "\" ",
                               words...);
    }

    Status fail_ragged(int64_t row, int64_t length) const {
        return fail_at(row, "is ragged: it has ", length, " elements here, and ", width_,
                       " elsewhere; leave it out with --drop");
    }

    Status scatter(const Vectors &vectors, int64_t row, const std::vector<double *> &slots) const {
        if (vectors.width(row) != width_)
            return vectors.width(row) < 0 ? fail_at(row, "has a malformed vector")
                                          : fail_ragged(row, vectors.width(row));
        Lists index_lists(*vectors.indices), value_lists(*vectors.values);
        auto indices = std::static_pointer_cast<arrow::Int32Array>(index_lists.values());
        auto values = std::static_pointer_cast<arrow::DoubleArray>(value_lists.values());
        int64_t first_index = index_lists.start(row), first = value_lists.start(row);
        bool is_sparse = vectors.is_sparse(row);
        for (int64_t i = 0, count = value_lists.length(row); i < count; i++) {
            int64_t slot = is_sparse ? indices->Value(first_index + i) : i;
            if (slot < 0 || slot >= width_)
                return fail_at(row, "has the index ", slot, " in a vector of ", width_);
            if (slots[slot] != nullptr)
                slots[slot][row] = values->IsValid(first + i) ? values->Value(first + i) : NAN;
        }
        return Status::OK();
    }

    std::span<const FlatField *const> parts_;
    int64_t width_, first_row_;
    arrow::compute::ExecContext *context_;
    arrow::ArrayVector *out_;
};

Result<std::shared_ptr<arrow::Scalar>> scalar_of(const json_t *value,
                                                 const std::shared_ptr<arrow::DataType> &type) {
    if (value == nullptr || json_is_null(value))
        return arrow::MakeNullScalar(type);
    if (json_is_boolean(value))
        return arrow::MakeScalar(type, json_is_true(value));
    if (json_is_integer(value))
        return arrow::MakeScalar(type, static_cast<int64_t>(json_integer_value(value)));
    if (json_is_real(value))
        return arrow::MakeScalar(type, json_real_value(value));
    if (const char *digits = json_string_value(json_object_get(value, "hex"))) {
        std::string bytes(strlen(digits) / 2, 0);
        auto *out = reinterpret_cast<uint8_t *>(bytes.data());
        if (sodium_hex2bin(out, bytes.size(), digits, strlen(digits), nullptr, nullptr, nullptr) !=
            0)
            return Status::Invalid("it is not hexadecimal");
        return arrow::Scalar::Parse(type, bytes);
    }
    if (!json_is_string(value))
        return Status::Invalid("Copse cannot read it");
    std::string text(json_string_value(value), json_string_length(value));
    if (!arrow::is_decimal(type->id()))
        return arrow::Scalar::Parse(type, text);
    ARROW_ASSIGN_OR_RAISE(auto decimal, arrow::compute::Cast(arrow::MakeScalar(text), type));
    return decimal.scalar();
}

// A table's older files may have a narrower type.
Result<ArrayPointer> conform(const ArrayPointer &array, const FlatField &field,
                             arrow::compute::ExecContext *context) {
    auto uuid = arrow::extension::uuid();
    // Not every writer marks them.
    bool is_bare_uuid =
        field.logical_format != nullptr && array->type()->Equals(arrow::fixed_size_binary(16));
    ARROW_ASSIGN_OR_RAISE(
        auto plain,
        plain_array(is_bare_uuid ? arrow::ExtensionType::WrapArray(uuid, array) : array, context));
    if (plain->type()->Equals(field.type))
        return plain;
    arrow::compute::CastOptions options;
    options.allow_time_truncate = true;
    auto cast = arrow::compute::Cast(*plain, field.type, options, context);
    if (!cast.ok())
        return cast.status().WithMessage(
            "column \"", field.name, "\" is not of the table's type: ", cast.status().message());
    return cast;
}

} // namespace

Result<ArrayPointer> descend(ArrayPointer array, const std::vector<int> &path,
                             arrow::MemoryPool *pool) {
    for (size_t depth = 1; depth < path.size(); depth++) {
        auto members = std::static_pointer_cast<arrow::StructArray>(storage_of(array));
        ARROW_ASSIGN_OR_RAISE(array, members->GetFlattenedField(path[depth], pool));
    }
    return is_uuid(*array->type()) ? array : storage_of(array);
}

Result<Selection> Selection::make(const std::vector<FlatField> &fields,
                                  std::span<const int> chosen) {
    Selection selection;
    arrow::FieldVector flat;
    for (int index : chosen) {
        const FlatField &field = fields[index];
        auto constant = field.kind == Kind::constant ? scalar_of(field.constant, field.type)
                                                     : std::shared_ptr<arrow::Scalar>();
        if (!constant.ok())
            return Status::Invalid("the table's value for column \"", field.name,
                                   "\": ", constant.status().message());
        selection.fields_.push_back(&field);
        selection.constants_.push_back(*constant);
        flat.push_back(arrow::field(field.name, field.type));
    }
    selection.sources_ = sources_of(fields, chosen);
    selection.schema_ = arrow::schema(flat);
    return selection;
}

Status Selection::export_batch(const arrow::RecordBatch &batch, int64_t first_row,
                               arrow::MemoryPool *pool, ArrowArray *out) const {
    ARROW_RETURN_NOT_OK(batch.Validate());
    arrow::compute::ExecContext context(pool);
    arrow::ArrayVector columns;
    while (columns.size() < fields_.size()) {
        size_t first = columns.size(), end = first + 1;
        const FlatField &field = *fields_[first];
        if (field.kind == Kind::constant) {
            ARROW_ASSIGN_OR_RAISE(
                columns.emplace_back(),
                arrow::MakeArrayFromScalar(*constants_[first], batch.num_rows(), pool));
            continue;
        }
        auto source = std::ranges::lower_bound(sources_, field.path[0]) - sources_.begin();
        ARROW_ASSIGN_OR_RAISE(auto array, descend(batch.column(source), field.path, pool));
        if (field.kind == Kind::whole) {
            ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), conform(array, field, &context));
            continue;
        }
        while (end < fields_.size() && fields_[end]->kind == field.kind &&
               fields_[end]->path == field.path)
            end++;
        Splitter splitter({&fields_[first], end - first}, first_row, &context, &columns);
        ARROW_RETURN_NOT_OK(field.kind == Kind::slot ? splitter.split_vectors(*array)
                                                     : splitter.split_lists(*array));
    }
    return arrow::ExportRecordBatch(*arrow::RecordBatch::Make(schema_, batch.num_rows(), columns),
                                    out);
}
