// A file of the store, for Arrow to read.
#pragma once

#include "executor/table/arrow_plain.hh"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/future.h>
#include <jansson.h>
#include <parquet/arrow/reader.h>

extern "C" {
#include "executor/store/store.h"
}

class Source : public arrow::io::RandomAccessFile {
  public:
    Source(store_file *file, arrow::MemoryPool *pool) : file_(file), pool_(pool) {
    }
    using RandomAccessFile::ReadAt;
    arrow::Result<int64_t> ReadAt(int64_t position, int64_t size, void *out) override {
        struct error error;
        size = std::max<int64_t>(0, std::min<int64_t>(size, store_size(file_) - position));
        if (size > 0 && !store_read(file_, position, size, out, &error))
            return arrow::Status::IOError(error.message);
        return size;
    }
    arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t position, int64_t size) override {
        ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(size, pool_));
        ARROW_ASSIGN_OR_RAISE(size, ReadAt(position, size, buffer->mutable_data()));
        ARROW_RETURN_NOT_OK(buffer->Resize(size));
        return std::shared_ptr<arrow::Buffer>(std::move(buffer));
    }
    // Arrow's own threads might still hold a buffer when its pool is gone.
    using RandomAccessFile::ReadAsync;
    using FutureBuffer = arrow::Future<std::shared_ptr<arrow::Buffer>>;
    FutureBuffer ReadAsync(const arrow::io::IOContext &, int64_t position, int64_t size,
                           bool allows_less) override {
        return FutureBuffer::MakeFinished(ReadAt(position, size, allows_less));
    }
    FutureBuffer ReadAsync(const arrow::io::IOContext &, int64_t position, int64_t size) override {
        return FutureBuffer::MakeFinished(ReadAt(position, size));
    }
    arrow::Result<int64_t> Read(int64_t size, void *out) override {
        ARROW_ASSIGN_OR_RAISE(size, ReadAt(position_, size, out));
        position_ += size;
        return size;
    }
    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
        ARROW_ASSIGN_OR_RAISE(auto buffer, ReadAt(position_, size));
        position_ += buffer->size();
        return buffer;
    }
    arrow::Status Seek(int64_t position) override {
        position_ = position;
        return arrow::Status::OK();
    }
    arrow::Result<int64_t> Tell() const override {
        return position_;
    }
    arrow::Result<int64_t> GetSize() override {
        return store_size(file_);
    }
    arrow::Status Close() override {
        return arrow::Status::OK();
    }
    bool closed() const override {
        return false;
    }

  private:
    store_file *file_;
    arrow::MemoryPool *pool_;
    int64_t position_ = 0;
};

// Without a footer, it reads that itself.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>>
open_parquet_source(store_file *file, const std::shared_ptr<parquet::FileMetaData> &footer,
                    arrow::MemoryPool *pool);
