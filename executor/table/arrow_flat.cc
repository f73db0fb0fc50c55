#include "executor/table/arrow_flat.hh"

#include <arrow/array.h>
#include <arrow/c/bridge.h>
#include <arrow/extension_type.h>
#include <arrow/util/key_value_metadata.h>
#include <map>
#include <set>
#include <strings.h>

extern "C" {
#include "common/json.h"
}

using arrow::Result;
using arrow::Status;
using Kind = FlatField::Kind;
using TypePointer = std::shared_ptr<arrow::DataType>;

namespace {

// Of all lists and vectors together. One that would pass it stays nested.
constexpr int64_t elements_max = 100000;
constexpr const char *spark_schema_key = "org.apache.spark.sql.parquet.row.metadata";

TypePointer storage_of(const TypePointer &type) {
    return type->id() == arrow::Type::EXTENSION
               ? static_cast<const arrow::ExtensionType &>(*type).storage_type()
               : type;
}

bool is_list_of_numbers(const arrow::DataType &type) {
    if (type.id() != arrow::Type::LIST && type.id() != arrow::Type::LARGE_LIST &&
        type.id() != arrow::Type::FIXED_SIZE_LIST)
        return false;
    auto element = type.field(0)->type()->id();
    return arrow::is_numeric(element) || arrow::is_decimal(element) || element == arrow::Type::BOOL;
}

bool is_vector(const arrow::DataType &type) {
    auto has = [&](int index, const char *name, arrow::Type::type id, bool is_list) {
        const auto &member = *type.field(index)->type();
        return type.field(index)->name() == name &&
               (is_list ? is_list_of_numbers(member) && member.field(0)->type()->id() == id
                        : member.id() == id);
    };
    return type.id() == arrow::Type::STRUCT && type.num_fields() == 4 &&
           has(0, "type", arrow::Type::INT8, false) && has(1, "size", arrow::Type::INT32, false) &&
           has(2, "indices", arrow::Type::INT32, true) &&
           has(3, "values", arrow::Type::DOUBLE, true);
}

// Those that Spark's "ml_attr" gives. A name that two slots have is neither's.
std::map<int64_t, std::string> slot_names(const json_t *attributes) {
    std::map<int64_t, std::string> names;
    std::map<std::string, int> uses;
    for (const char *sort : {"numeric", "binary", "nominal"}) {
        const json_t *slots = json_object_get(json_object_get(attributes, "attrs"), sort);
        for (size_t i = 0; i < json_array_size(slots); i++)
            if (const char *name = json_get_text(json_array_get(slots, i), "name"))
                uses[names[json_get_int(json_array_get(slots, i), "idx", -1)] = name]++;
    }
    std::erase_if(names, [&](const auto &slot) { return uses[slot.second] > 1; });
    return names;
}

// The member of that name in a struct type as Spark writes it.
const json_t *spark_field(const json_t *type, const std::string &name) {
    const json_t *fields = json_object_get(type, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (const char *own = json_get_text(json_array_get(fields, i), "name"); own && own == name)
            return json_array_get(fields, i);
    return nullptr;
}

Result<TypePointer> type_of_format(const char *format) {
    ArrowSchema schema{};
    schema.format = format;
    schema.release = [](ArrowSchema *released) { released->release = nullptr; };
    return arrow::ImportType(&schema);
}

// Where a table's fields are among those of a file, or of a struct in it.
class FieldFinder {
  public:
    explicit FieldFinder(const arrow::FieldVector &stored) : stored_(stored) {
        for (int i = 0; i < static_cast<int>(stored.size()); i++) {
            by_name_.emplace(stored[i]->name(), i);
            const auto &metadata = stored[i]->metadata();
            if (int at = metadata ? metadata->FindKey("PARQUET:field_id") : -1; at >= 0)
                by_id_.emplace(std::stoll(metadata->value(at)), i);
        }
    }
    // -1 if it is not there.
    Result<int> find(const json_t *field) const {
        const json_t *names = json_object_get(field, "stored");
        if (json_object_get(field, "id") != nullptr && !by_id_.empty()) {
            auto found = by_id_.find(json_get_int(field, "id", 0));
            return found != by_id_.end() ? found->second : -1;
        }
        if (names == nullptr && !stored_.empty())
            return Status::Invalid("its columns have no field ids, and the table no name mapping");
        for (size_t i = 0; i < json_array_size(names); i++)
            if (int index = find_name(json_string_value(json_array_get(names, i))); index >= 0)
                return index;
        return -1;
    }

  private:
    int find_name(const char *name) const {
        if (auto found = by_name_.find(name ? name : ""); found != by_name_.end())
            return found->second;
        for (const auto &[other, index] : by_name_)
            if (name != nullptr && strcasecmp(name, other.c_str()) == 0)
                return index;
        return -1;
    }

    const arrow::FieldVector &stored_;
    std::map<std::string, int> by_name_;
    std::map<int64_t, int> by_id_;
};

class Flattener {
  public:
    Flattener(const arrow_view &view, const Probe &probe) : view_(view), probe_(probe) {
    }

    // `spark` is their struct type as Spark has described it, or NULL.
    void add_own(const arrow::FieldVector &stored, const std::string &prefix, std::vector<int> path,
                 const json_t *spark) {
        path.push_back(0);
        for (const auto &field : stored) {
            auto type = storage_of(field->type());
            const json_t *described =
                type->id() == arrow::Type::STRUCT ? spark_field(spark, field->name()) : nullptr;
            if (type->id() == arrow::Type::STRUCT && !is_vector(*type))
                add_own(type->fields(), prefix + field->name() + ".", path,
                        json_object_get(described, "type"));
            else
                add_column(field->type(), prefix + field->name(), path,
                           json_object_get(json_object_get(described, "metadata"), "ml_attr"));
            path.back()++;
        }
    }

    Status add_of_table(const json_t *table_fields, const arrow::FieldVector &stored,
                        const std::string &prefix, std::vector<int> path) {
        FieldFinder finder(stored);
        path.push_back(0);
        for (size_t i = 0; i < json_array_size(table_fields); i++) {
            const json_t *field = json_array_get(table_fields, i);
            ARROW_ASSIGN_OR_RAISE(path.back(), finder.find(field));
            bool is_stored = path.back() >= 0 && !json_get_bool(field, "is_partition");
            ARROW_RETURN_NOT_OK(add_table_field(field,
                                                is_stored ? stored[path.back()]->type() : nullptr,
                                                prefix + json_get_text(field, "name"), path));
        }
        return Status::OK();
    }

    std::vector<FlatField> fields;

  private:
    // `stored` is NULL if the file lacks the field.
    Status add_table_field(const json_t *field, const TypePointer &stored, const std::string &name,
                           const std::vector<int> &path) {
        const char *format = json_get_text(field, "format");
        if (const json_t *members = json_object_get(field, "fields")) {
            if (stored != nullptr && stored->id() != arrow::Type::STRUCT)
                return Status::Invalid("column \"", name, "\" is no struct, as the table says");
            size_t first = fields.size();
            ARROW_RETURN_NOT_OK(add_of_table(
                members, stored ? stored->fields() : arrow::FieldVector(), name + ".", path));
            // The members of a missing struct are missing, whatever their own defaults.
            bool is_missing = stored == nullptr && json_object_get(field, "default") == nullptr;
            for (size_t i = first; is_missing && i < fields.size(); i++)
                fields[i].constant = nullptr;
            return Status::OK();
        }
        if (stored != nullptr && json_get_bool(field, "is_opaque")) {
            fields.push_back({Kind::whole, name, arrow::list(arrow::binary()), path});
            return Status::OK();
        }
        if (stored != nullptr && (format == nullptr || stored->id() == arrow::Type::NA)) {
            add_column(stored, name, path, json_object_get(field, "slots"));
            return Status::OK();
        }
        ARROW_ASSIGN_OR_RAISE(auto type, type_of_format(format ? format : "n"));
        fields.push_back({stored ? Kind::whole : Kind::constant, name, type, path});
        fields.back().logical_format = json_get_bool(field, "is_uuid") ? FORMAT_UUID : nullptr;
        const char *key = json_get_text(field, "key");
        const json_t *constant = key ? json_object_get(view_.constants, key) : nullptr;
        fields.back().constant = constant ? constant : json_object_get(field, "default");
        return Status::OK();
    }

    void add_column(const TypePointer &given, const std::string &name, const std::vector<int> &path,
                    const json_t *attributes) {
        auto type = storage_of(given);
        bool is_slots = is_vector(*type);
        int64_t width = 0;
        if (is_slots || is_list_of_numbers(*type))
            width = find_width(*type, path, json_get_int(attributes, "num_attrs", 0));
        if (width <= 0 || width > elements_max - elements_) {
            fields.push_back({Kind::whole, name, plain_type(given), path, logical_format(*given)});
            return;
        }
        auto names = slot_names(attributes);
        auto element = is_slots ? arrow::float64() : plain_type(type->field(0)->type());
        elements_ += width;
        for (int64_t i = 0; i < width; i++)
            fields.push_back({is_slots ? Kind::slot : Kind::element,
                              name + "." + (names.contains(i) ? names[i] : std::to_string(i)),
                              element, path, nullptr, name.size(), i, width});
    }

    // A column that cannot be read stays nested, as it may be one that nobody needs.
    int64_t find_width(const arrow::DataType &type, const std::vector<int> &path, int64_t stated) {
        if (type.id() == arrow::Type::FIXED_SIZE_LIST)
            return static_cast<const arrow::FixedSizeListType &>(type).list_size();
        if (stated > 0 || view_.reads_no_rows)
            return stated;
        int64_t width = 0;
        Status ignored = probe_(path[0], [&](const auto &top) {
            auto array = descend(top, path, arrow::system_memory_pool()).ValueOr(nullptr);
            for (int64_t row = 0; array != nullptr && width <= 0 && row < array->length(); row++)
                if (array->IsValid(row))
                    width =
                        is_vector(type) ? Vectors(*array).width(row) : Lists(*array).length(row);
            return array == nullptr || width > 0;
        });
        return width;
    }

    const arrow_view &view_;
    const Probe &probe_;
    int64_t elements_ = 0;
};

} // namespace

Result<bool> probe_batches(arrow::RecordBatchReader &batches, const ProbeVisitor &visit) {
    for (;;) {
        ARROW_ASSIGN_OR_RAISE(auto batch, batches.Next());
        if (batch == nullptr)
            return false;
        ARROW_RETURN_NOT_OK(batch->ValidateFull());
        if (visit(batch->column(0)))
            return true;
    }
}

Result<std::vector<FlatField>> flatten(const arrow::Schema &schema, const arrow_view &view,
                                       const Probe &probe) {
    Flattener flattener(view, probe);
    if (view.fields != nullptr) {
        ARROW_RETURN_NOT_OK(flattener.add_of_table(view.fields, schema.fields(), "", {}));
        return std::move(flattener.fields);
    }
    std::string text =
        schema.metadata() ? schema.metadata()->Get(spark_schema_key).ValueOr("") : "";
    std::unique_ptr<json_t, decltype(&json_decref)> spark(json_loads(text.c_str(), 0, nullptr),
                                                          json_decref);
    flattener.add_own(schema.fields(), "", {}, spark.get());
    return std::move(flattener.fields);
}

Status export_schema(const std::vector<FlatField> &fields, ArrowSchema *out) {
    arrow::FieldVector flat;
    for (const auto &field : fields)
        flat.push_back(arrow::field(field.name, field.type));
    return arrow::ExportSchema(arrow::Schema(flat), out);
}

std::vector<int> sources_of(const std::vector<FlatField> &fields, std::span<const int> chosen) {
    std::set<int> sources;
    for (int index : chosen)
        if (fields[index].kind != Kind::constant)
            sources.insert(fields[index].path[0]);
    return {sources.begin(), sources.end()};
}
