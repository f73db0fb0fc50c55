#include "executor/table/arrow_flat.hh"
#include "executor/table/arrow_source.hh"

#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/key_value_metadata.h>

extern "C" {
#include "executor/table/arrow_ipc.h"
}

using arrow::Result;
using arrow::Status;
using Batches = std::shared_ptr<arrow::RecordBatchReader>;

namespace {

// Some of the record batches of a file that has a footer.
class Stretch : public arrow::RecordBatchReader {
  public:
    Stretch(std::shared_ptr<arrow::ipc::RecordBatchFileReader> file, int first, int end)
        : file_(std::move(file)), next_(first), end_(std::min(end, file_->num_record_batches())) {
    }
    std::shared_ptr<arrow::Schema> schema() const override {
        return file_->schema();
    }
    Status ReadNext(std::shared_ptr<arrow::RecordBatch> *out) override {
        *out = nullptr;
        return next_ < end_ ? file_->ReadRecordBatch(next_++).Value(out) : Status::OK();
    }

  private:
    std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
    int next_, end_;
};

} // namespace

struct arrow_ipc {
    explicit arrow_ipc(uint64_t limit_bytes)
        : pool(&counted, std::min<uint64_t>(limit_bytes, INT64_MAX)) {
    }

    arrow::ProxyMemoryPool counted{arrow::system_memory_pool()};
    arrow::CappedMemoryPool pool;
    std::shared_ptr<arrow::io::RandomAccessFile> source;
    bool has_footer = false, is_trusted = false;
    int first_batch = 0, end_batch = INT32_MAX;
    std::shared_ptr<arrow::Schema> schema;
    std::vector<FlatField> fields;

    Selection selection;
    Batches batches;
    std::shared_ptr<arrow::RecordBatch> batch;
    arrow_ipc_place place = {-1, 0};
    int64_t given_rows = 0; // of the batch

    arrow::ipc::IpcReadOptions options(std::vector<int> included) {
        auto options = arrow::ipc::IpcReadOptions::Defaults();
        options.memory_pool = &pool;
        options.use_threads = false;
        options.included_fields = std::move(included);
        return options;
    }

    // With none included, all fields are.
    Result<Batches> read(const std::vector<int> &included, int first, int end) {
        if (has_footer) {
            ARROW_ASSIGN_OR_RAISE(
                auto file, arrow::ipc::RecordBatchFileReader::Open(source, options(included)));
            return std::make_shared<Stretch>(file, first, end);
        }
        ARROW_ASSIGN_OR_RAISE(int64_t size, source->GetSize());
        ARROW_ASSIGN_OR_RAISE(auto stream, arrow::io::RandomAccessFile::GetStream(source, 0, size));
        return arrow::ipc::RecordBatchStreamReader::Open(stream, options(included));
    }

    Status read_schema() {
        ARROW_ASSIGN_OR_RAISE(auto all, read({}, 0, 0));
        schema = all->schema();
        return Status::OK();
    }

    // Leaves no batch at the end.
    Status next_batch() {
        batch = nullptr;
        given_rows = 0;
        place.batch++;
        if (first_batch < end_batch)
            ARROW_RETURN_NOT_OK(batches->ReadNext(&batch));
        return batch == nullptr || is_trusted ? Status::OK() : batch->ValidateFull();
    }
};

bool arrow_ipc_open_memory(struct bytes stream, arrow_ipc **out, struct error *error) {
    return guarded(error, [&] {
        auto ipc = std::make_unique<arrow_ipc>(UINT64_MAX);
        ipc->source = std::make_shared<arrow::io::BufferReader>(
            std::make_shared<arrow::Buffer>(stream.data, static_cast<int64_t>(stream.size)));
        ipc->is_trusted = true;
        ARROW_RETURN_NOT_OK(ipc->read_schema());
        *out = ipc.release();
        return Status::OK();
    });
}

bool arrow_ipc_open_file(store_file *file, uint64_t begin, uint64_t end, uint64_t limit_bytes,
                         arrow_ipc **out, struct error *error) {
    return guarded(error, [&] {
        auto ipc = std::make_unique<arrow_ipc>(limit_bytes);
        uint64_t size = store_size(file);
        char first;
        ipc->source = std::make_shared<Source>(file, &ipc->pool);
        ARROW_RETURN_NOT_OK(ipc->source->ReadAt(0, 1, &first));
        ipc->has_footer = first == 'A';
        ARROW_RETURN_NOT_OK(ipc->read_schema());
        if (ipc->has_footer) {
            ARROW_ASSIGN_OR_RAISE(
                auto whole, arrow::ipc::RecordBatchFileReader::Open(ipc->source, ipc->options({})));
            __uint128_t count = whole->num_record_batches();
            ipc->first_batch = static_cast<int>((count * begin + size / 2) / size);
            ipc->end_batch = static_cast<int>((count * end + size / 2) / size);
        } else if (begin > size / 2 || end <= size / 2) {
            ipc->end_batch = 0;
        }
        ipc->place.batch += ipc->first_batch;
        *out = ipc.release();
        return Status::OK();
    });
}

void arrow_ipc_close(arrow_ipc *ipc) {
    delete ipc;
}

const char *arrow_ipc_metadata(const arrow_ipc *ipc, const char *key) {
    const auto &metadata = ipc->schema->metadata();
    int index = metadata != nullptr ? metadata->FindKey(key) : -1;
    return index >= 0 ? metadata->value(index).c_str() : "";
}

bool arrow_ipc_schema(arrow_ipc *ipc, const arrow_view *view, ArrowSchema *out,
                      struct error *error) {
    return guarded(error, [&] {
        Probe probe = [&](int field, const ProbeVisitor &visit) {
            ARROW_ASSIGN_OR_RAISE(auto batches, ipc->read({field}, 0, INT32_MAX));
            return probe_batches(*batches, visit).status();
        };
        ARROW_ASSIGN_OR_RAISE(ipc->fields, flatten(*ipc->schema, *view, probe));
        return export_schema(ipc->fields, out);
    });
}

const char *arrow_ipc_logical_format(const arrow_ipc *ipc, int field) {
    return ipc->fields[field].logical_format;
}

bool arrow_ipc_next(arrow_ipc *ipc, const int *fields, size_t count, int64_t rows_max,
                    ArrowArray *out, struct error *error) {
    out->release = nullptr;
    return guarded(error, [&] {
        if (ipc->batches == nullptr) {
            ARROW_ASSIGN_OR_RAISE(ipc->selection, Selection::make(ipc->fields, {fields, count}));
            ARROW_ASSIGN_OR_RAISE(ipc->batches, ipc->read(sources_of(ipc->fields, {fields, count}),
                                                          ipc->first_batch, ipc->end_batch));
        }
        while (ipc->batch == nullptr || ipc->given_rows == ipc->batch->num_rows()) {
            ARROW_RETURN_NOT_OK(ipc->next_batch());
            if (ipc->batch == nullptr)
                return Status::OK();
        }
        auto rows = ipc->batch->Slice(ipc->place.row = ipc->given_rows, rows_max);
        ipc->given_rows += rows->num_rows();
        return ipc->selection.export_batch(*rows, ipc->place.row, &ipc->pool, out);
    });
}

arrow_ipc_place arrow_ipc_last_place(const arrow_ipc *ipc) {
    return ipc->place;
}

uint64_t arrow_ipc_used_bytes(const arrow_ipc *ipc) {
    return ipc->counted.bytes_allocated();
}
