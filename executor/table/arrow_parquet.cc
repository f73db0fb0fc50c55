#include "executor/table/arrow_flat.hh"
#include "executor/table/arrow_meter.hh"
#include "executor/table/arrow_source.hh"
#include "executor/table/arrow_uuid.hh"

#include <arrow/array.h>
#include <arrow/array/builder_base.h>
#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/extension_type.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <jansson.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/statistics.h>

extern "C" {
#include "executor/table/arrow_parquet.h"
}

using arrow::Result;
using arrow::Status;

namespace {

// Arrow's own allocator would keep what a load frees, and training needs that memory.
arrow::MemoryPool *pool() {
    return arrow::system_memory_pool();
}

class Sink : public arrow::io::OutputStream {
  public:
    explicit Sink(store_writer *writer) : writer_(writer) {
    }
    using OutputStream::Write;
    Status Write(const void *data, int64_t size) override {
        struct error error;
        position_ += size;
        return store_writer_write(writer_, data, size, &error) ? Status::OK()
                                                               : Status::IOError(error.message);
    }
    Result<int64_t> Tell() const override {
        return position_;
    }
    Status Close() override {
        return Status::OK();
    }
    bool closed() const override {
        return false;
    }

  private:
    store_writer *writer_;
    int64_t position_ = 0;
};

} // namespace

struct arrow_footer {
    std::shared_ptr<parquet::FileMetaData> metadata;
};

bool arrow_footer_parse(struct bytes encoded, arrow_footer **out, struct error *error) {
    return guarded(error, [&] {
        auto size = static_cast<uint32_t>(encoded.size);
        auto metadata = parquet::FileMetaData::Make(encoded.data, &size);
        for (int group = 0; group < metadata->num_row_groups(); group++)
            if (metadata->RowGroup(group)->num_rows() < 0)
                return Status::Invalid("a row group has a negative size");
        *out = new arrow_footer{metadata};
        return Status::OK();
    });
}

void arrow_footer_free(arrow_footer *footer) {
    delete footer;
}

struct arrow_parquet {
    arrow_meter meter = {0, UINT64_MAX, 0};
    MeteredPool pool{&meter};
    std::unique_ptr<parquet::arrow::FileReader> file;
    std::shared_ptr<parquet::FileMetaData> footer;
    std::unique_ptr<arrow::RecordBatchReader> batches;
    std::vector<FlatField> fields;
    Selection selection;
    int64_t next_row = 0; // in the file

    // -1 for a field that is not one column of the file.
    int leaf(int field) const {
        if (fields[field].kind != FlatField::Kind::whole)
            return -1;
        const auto *found = &file->manifest().schema_fields[fields[field].path[0]];
        for (size_t depth = 1; depth < fields[field].path.size(); depth++)
            found = &found->children[fields[field].path[depth]];
        return found->column_index;
    }
};

namespace {

void add_leaves(const parquet::arrow::SchemaField &field, std::vector<int> *out) {
    if (field.is_leaf())
        out->push_back(field.column_index);
    for (const auto &child : field.children)
        add_leaves(child, out);
}

std::vector<int> leaves_of(const parquet::arrow::FileReader &file, const std::vector<int> &tops) {
    std::vector<int> leaves;
    for (int top : tops)
        add_leaves(file.manifest().schema_fields[top], &leaves);
    return leaves;
}

std::vector<int> leaves_for(const arrow_parquet &parquet, const int *fields, size_t count) {
    return leaves_of(*parquet.file, sources_of(parquet.fields, {fields, count}));
}

// It has a reader of its own, so that what other threads have claimed cannot change a schema.
Probe probe_of(store_file *file, const std::shared_ptr<parquet::FileMetaData> &footer) {
    return [=](int top, const ProbeVisitor &visit) {
        constexpr int64_t batch_rows = 64;
        ARROW_ASSIGN_OR_RAISE(auto reader, open_parquet_source(file, footer, pool()));
        reader->set_batch_size(batch_rows);
        for (int group = 0; group < footer->num_row_groups(); group++) {
            ARROW_ASSIGN_OR_RAISE(auto batches,
                                  reader->GetRecordBatchReader({group}, leaves_of(*reader, {top})));
            ARROW_ASSIGN_OR_RAISE(bool is_done, probe_batches(*batches, visit));
            if (is_done)
                break;
        }
        return Status::OK();
    };
}

} // namespace

Result<std::unique_ptr<parquet::arrow::FileReader>>
open_parquet_source(store_file *file, const std::shared_ptr<parquet::FileMetaData> &footer,
                    arrow::MemoryPool *pool) {
    parquet::ReaderProperties pages(pool);
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);
    arrays.set_arrow_extensions_enabled(true);
    // Nanoseconds overflow outside the years 1677 to 2262.
    arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    auto source = std::make_shared<Source>(file, pool);
    return parquet::arrow::FileReader::Make(
        pool, parquet::ParquetFileReader::Open(source, pages, footer), arrays);
}

bool arrow_parquet_open(store_file *file, const arrow_footer *footer, const arrow_view *view,
                        arrow_parquet **out, struct error *error) {
    return guarded(error, [&] {
        auto parquet = std::make_unique<arrow_parquet>();
        std::shared_ptr<arrow::Schema> schema;
        parquet->footer = footer->metadata;
        ARROW_ASSIGN_OR_RAISE(parquet->file,
                              open_parquet_source(file, parquet->footer, &parquet->pool));
        ARROW_RETURN_NOT_OK(parquet->file->GetSchema(&schema));
        schema = schema->WithMetadata(parquet->footer->key_value_metadata());
        ARROW_ASSIGN_OR_RAISE(parquet->fields,
                              flatten(*schema, *view, probe_of(file, parquet->footer)));
        *out = parquet.release();
        return Status::OK();
    });
}

void arrow_parquet_close(arrow_parquet *parquet) {
    delete parquet;
}

bool arrow_parquet_schema(arrow_parquet *parquet, ArrowSchema *out, struct error *error) {
    return guarded(error, [&] { return export_schema(parquet->fields, out); });
}

const char *arrow_parquet_logical_format(const arrow_parquet *parquet, int field) {
    return parquet->fields[field].logical_format;
}

const char *arrow_parquet_metadata(const arrow_parquet *parquet, const char *key) {
    const auto &metadata = parquet->footer->key_value_metadata();
    int index = metadata != nullptr ? metadata->FindKey(key) : -1;
    return index >= 0 ? metadata->value(index).c_str() : "";
}

int arrow_parquet_group_count(const arrow_parquet *parquet) {
    return parquet->footer->num_row_groups();
}

int64_t arrow_parquet_group_rows(const arrow_parquet *parquet, int group) {
    return parquet->footer->RowGroup(group)->num_rows();
}

bool arrow_parquet_announce(const arrow_parquet *parquet, const store_entry *entry, int group,
                            const int *fields, size_t count, struct error *error) {
    return guarded(error, [&] {
        auto chunks = parquet->footer->RowGroup(group);
        for (int leaf : leaves_for(*parquet, fields, count)) {
            auto chunk = chunks->ColumnChunk(leaf);
            int64_t dictionary = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
            int64_t data = chunk->data_page_offset();
            store_announce(entry, dictionary > 0 && dictionary < data ? dictionary : data,
                           chunk->total_compressed_size());
        }
        return Status::OK();
    });
}

bool arrow_parquet_bounds(const arrow_parquet *parquet, int group, int field, ArrowArray *out,
                          ArrowSchema *type) {
    struct error unknown;
    return parquet->leaf(field) >= 0 && guarded(&unknown, [&] {
               auto chunk = parquet->footer->RowGroup(group)->ColumnChunk(parquet->leaf(field));
               auto statistics = chunk->statistics();
               if (statistics == nullptr || !statistics->HasMinMax())
                   return Status::Invalid("no statistics");
               arrow::ScalarVector bounds(2);
               ARROW_RETURN_NOT_OK(
                   parquet::arrow::StatisticsAsScalars(*statistics, &bounds[0], &bounds[1]));
               ARROW_ASSIGN_OR_RAISE(auto builder, arrow::MakeBuilder(bounds[0]->type, pool()));
               ARROW_RETURN_NOT_OK(builder->AppendScalars(bounds));
               ARROW_ASSIGN_OR_RAISE(auto array, builder->Finish());
               return arrow::ExportArray(*array, out, type);
           });
}

bool arrow_parquet_sizes(const arrow_parquet *parquet, int group, const int *fields, size_t count,
                         arrow_group_sizes *out, struct error *error) {
    constexpr int64_t page_bytes = 1 << 20, chunk_bytes_max = int64_t{1} << 40;
    *out = {};
    return guarded(error, [&] {
        auto chunks = parquet->footer->RowGroup(group);
        for (int leaf : leaves_for(*parquet, fields, count)) {
            auto chunk = chunks->ColumnChunk(leaf);
            auto packed = std::clamp<int64_t>(chunk->total_compressed_size(), 0, chunk_bytes_max);
            auto plain = std::clamp<int64_t>(chunk->total_uncompressed_size(), 0, chunk_bytes_max);
            out->whole_bytes += packed + plain;
            out->usual_bytes += std::min(packed, page_bytes) +
                                (1 + chunk->has_dictionary_page()) * std::min(plain, page_bytes);
        }
        return Status::OK();
    });
}

arrow_meter *arrow_parquet_meter(arrow_parquet *parquet) {
    return &parquet->meter;
}

uint64_t arrow_parquet_used_bytes(const arrow_parquet *parquet) {
    return parquet->pool.bytes_allocated();
}

void arrow_parquet_stop(arrow_parquet *parquet) {
    parquet->batches.reset();
}

bool arrow_parquet_start(arrow_parquet *parquet, int group, int64_t first_row, const int *fields,
                         size_t count, int64_t batch_rows, struct error *error) {
    return guarded(error, [&] {
        parquet->batches.reset();
        parquet->file->set_batch_size(batch_rows);
        parquet->next_row = first_row;
        ARROW_ASSIGN_OR_RAISE(parquet->selection,
                              Selection::make(parquet->fields, {fields, count}));
        ARROW_ASSIGN_OR_RAISE(parquet->batches, parquet->file->GetRecordBatchReader(
                                                    {group}, leaves_for(*parquet, fields, count)));
        return Status::OK();
    });
}

bool arrow_parquet_next(arrow_parquet *parquet, int64_t rows, ArrowArray *out,
                        struct error *error) {
    out->release = nullptr;
    parquet->file->set_batch_size(rows);
    return guarded(error, [&] {
        ARROW_ASSIGN_OR_RAISE(auto batch, parquet->batches->Next());
        if (batch == nullptr)
            return Status::OK();
        parquet->next_row += batch->num_rows();
        return parquet->selection.export_batch(*batch, parquet->next_row - batch->num_rows(),
                                               &parquet->pool, out);
    });
}

struct arrow_parquet_writer {
    std::shared_ptr<arrow::Schema> given, schema;
    std::unique_ptr<parquet::arrow::FileWriter> file;
};

bool arrow_parquet_create(store_writer *sink, ArrowSchema *schema, arrow_parquet_writer **out,
                          struct error *error) {
    return guarded(error, [&] {
        auto writer = std::make_unique<arrow_parquet_writer>();
        arrow::DataTypeVector logical(schema->n_children);
        for (size_t i = 0; i < logical.size(); i++) {
            std::string_view format = schema->children[i]->format;
            logical[i] = format == FORMAT_UUID   ? arrow::extension::uuid()
                         : format == FORMAT_JSON ? arrow::extension::json()
                                                 : nullptr;
            schema->children[i]->format = logical[i] ? "u" : schema->children[i]->format;
        }
        ARROW_ASSIGN_OR_RAISE(writer->given, arrow::ImportSchema(schema));
        arrow::FieldVector fields = writer->given->fields();
        for (size_t i = 0; i < logical.size(); i++)
            fields[i] = logical[i] ? fields[i]->WithType(logical[i]) : fields[i];
        writer->schema = arrow::schema(fields);
        parquet::WriterProperties::Builder pages;
        pages.memory_pool(pool())->compression(parquet::Compression::SNAPPY);
        for (const auto &field : writer->schema->fields())
            if (arrow::is_floating(field->type()->id()))
                pages.disable_dictionary(field->name());
        auto arrays = parquet::ArrowWriterProperties::Builder().store_schema()->build();
        ARROW_ASSIGN_OR_RAISE(writer->file,
                              parquet::arrow::FileWriter::Open(*writer->schema, pool(),
                                                               std::make_shared<Sink>(sink),
                                                               pages.build(), arrays));
        *out = writer.release();
        return Status::OK();
    });
}

bool arrow_parquet_write(arrow_parquet_writer *writer, ArrowArray *rows, struct error *error) {
    return guarded(error, [&] {
        ARROW_ASSIGN_OR_RAISE(auto batch, arrow::ImportRecordBatch(rows, writer->given));
        arrow::ArrayVector columns = batch->columns();
        for (size_t i = 0; i < columns.size(); i++) {
            const auto &type = writer->schema->field(i)->type();
            if (is_uuid(*type)) {
                ARROW_ASSIGN_OR_RAISE(columns[i], uuids_from_text(*columns[i], pool()));
            } else if (type->id() == arrow::Type::EXTENSION) {
                columns[i] = arrow::ExtensionType::WrapArray(type, columns[i]);
            }
        }
        auto table = arrow::Table::Make(writer->schema, columns, batch->num_rows());
        return writer->file->WriteTable(*table, std::max<int64_t>(1, batch->num_rows()));
    });
}

bool arrow_parquet_finish(arrow_parquet_writer *writer, struct error *error) {
    return guarded(error, [&] { return writer->file->Close(); });
}

void arrow_parquet_writer_free(arrow_parquet_writer *writer) {
    delete writer;
}
