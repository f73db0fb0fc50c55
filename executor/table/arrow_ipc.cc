#include "executor/table/arrow_plain.hh"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/key_value_metadata.h>

extern "C" {
#include "executor/table/arrow_ipc.h"
}

using arrow::Status;

struct arrow_ipc {
    std::shared_ptr<arrow::RecordBatchReader> stream;
    std::shared_ptr<arrow::Schema> schema;
    std::shared_ptr<arrow::RecordBatch> batch;
    int64_t given_rows = 0; // of the batch
};

bool arrow_ipc_open(struct bytes stream, arrow_ipc **out, struct error *error) {
    return guarded(error, [&] {
        auto ipc = std::make_unique<arrow_ipc>();
        auto options = arrow::ipc::IpcReadOptions::Defaults();
        options.memory_pool = arrow::system_memory_pool();
        options.use_threads = false;
        auto source = std::make_shared<arrow::io::BufferReader>(
            std::make_shared<arrow::Buffer>(stream.data, static_cast<int64_t>(stream.size)));
        ARROW_ASSIGN_OR_RAISE(ipc->stream,
                              arrow::ipc::RecordBatchStreamReader::Open(source, options));
        ipc->schema = ipc->stream->schema();
        *out = ipc.release();
        return Status::OK();
    });
}

void arrow_ipc_close(arrow_ipc *ipc) {
    delete ipc;
}

bool arrow_ipc_schema(const arrow_ipc *ipc, ArrowSchema *out, struct error *error) {
    return guarded(error, [&] { return arrow::ExportSchema(*plain_schema(*ipc->schema), out); });
}

const char *arrow_ipc_logical_format(const arrow_ipc *ipc, int field) {
    return logical_format(*ipc->schema->field(field)->type());
}

const char *arrow_ipc_metadata(const arrow_ipc *ipc, const char *key) {
    const auto &metadata = ipc->schema->metadata();
    int index = metadata != nullptr ? metadata->FindKey(key) : -1;
    return index >= 0 ? metadata->value(index).c_str() : "";
}

bool arrow_ipc_next(arrow_ipc *ipc, const int *fields, size_t count, int64_t rows_max,
                    ArrowArray *out, struct error *error) {
    out->release = nullptr;
    return guarded(error, [&] {
        while (ipc->batch == nullptr || ipc->given_rows == ipc->batch->num_rows()) {
            ARROW_ASSIGN_OR_RAISE(ipc->batch, ipc->stream->Next());
            ipc->given_rows = 0;
            if (ipc->batch == nullptr)
                return Status::OK();
        }
        ARROW_ASSIGN_OR_RAISE(auto chosen, ipc->batch->SelectColumns({fields, fields + count}));
        auto rows = chosen->Slice(ipc->given_rows, rows_max);
        ipc->given_rows += rows->num_rows();
        return export_plain_batch(*rows, plain_schema(*rows->schema()), arrow::system_memory_pool(),
                                  out);
    });
}
