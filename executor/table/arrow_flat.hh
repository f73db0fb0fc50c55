// Any schema as flat fields. A struct's member is called "struct.member", a list's element
// "list.0", and a slot of Spark's vectors "vector.slot" or "vector.0".
#pragma once

#include "executor/table/arrow_plain.hh"

#include <functional>
#include <jansson.h>
#include <span>

extern "C" {
#include "executor/table/arrow_parquet.h"
}

struct FlatField {
    enum class Kind { whole, element, slot, constant };

    Kind kind;
    std::string name;
    std::shared_ptr<arrow::DataType> type; // a plain one
    std::vector<int> path;                 // a field of the file, and then members of structs
    const char *logical_format = nullptr;
    // Of an element or a slot.
    size_t list_name_size = 0;
    int64_t index = 0, width = 0;
    // Of a field that the file lacks. NULL for missing.
    const json_t *constant = nullptr;
};

// Returns whether it has seen enough.
using ProbeVisitor = std::function<bool(const std::shared_ptr<arrow::Array> &)>;
// Shows the visitor the rows of one of the file's fields.
using Probe = std::function<arrow::Status(int field, const ProbeVisitor &)>;
// Does so for batches of that one field. Gives whether the visitor has seen enough.
arrow::Result<bool> probe_batches(arrow::RecordBatchReader &batches, const ProbeVisitor &visit);

arrow::Result<std::vector<FlatField>> flatten(const arrow::Schema &schema, const arrow_view &view,
                                              const Probe &probe);
arrow::Status export_schema(const std::vector<FlatField> &fields, ArrowSchema *out);
// The fields of the file that the chosen ones are made of, in rising order.
std::vector<int> sources_of(const std::vector<FlatField> &fields, std::span<const int> chosen);

// Makes batches of some flat fields. arrow_selection.cc has it.
class Selection {
  public:
    static arrow::Result<Selection> make(const std::vector<FlatField> &fields,
                                         std::span<const int> chosen);
    // `batch` has the columns of sources_of. Errors count rows from `first_row`.
    arrow::Status export_batch(const arrow::RecordBatch &batch, int64_t first_row,
                               arrow::MemoryPool *pool, ArrowArray *out) const;

  private:
    std::vector<const FlatField *> fields_;
    std::vector<std::shared_ptr<arrow::Scalar>> constants_; // by field
    std::vector<int> sources_;
    std::shared_ptr<arrow::Schema> schema_;
};

// For both files.

// Follows the rest of a path from an array of its first field.
arrow::Result<std::shared_ptr<arrow::Array>>
descend(std::shared_ptr<arrow::Array> array, const std::vector<int> &path, arrow::MemoryPool *pool);

// An array of lists, whatever the layout.
class Lists {
  public:
    explicit Lists(const arrow::Array &array) : array_(array) {
    }
    int64_t start(int64_t row) const;
    int64_t length(int64_t row) const;
    std::shared_ptr<arrow::Array> values() const;

  private:
    template <typename Visitor> auto visit(Visitor visitor) const;

    const arrow::Array &array_;
};

// An array of Spark's vectors, each of which is dense or sparse.
struct Vectors {
    explicit Vectors(const arrow::Array &array);
    bool is_sparse(int64_t row) const;
    // Negative if the row is malformed.
    int64_t width(int64_t row) const;

    std::shared_ptr<arrow::Array> types, sizes, indices, values;
};
