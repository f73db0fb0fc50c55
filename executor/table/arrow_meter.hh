// A memory pool that keeps one Parquet reader within its thread's claim: see memory_budget.h.
#pragma once

#include <arrow/memory_pool.h>

struct arrow_meter;

class MeteredPool : public arrow::MemoryPool {
  public:
    explicit MeteredPool(arrow_meter *meter) : meter_(meter) {
    }
    arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **out) override;
    arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                             uint8_t **memory) override;
    void Free(uint8_t *memory, int64_t size, int64_t alignment) override;
    int64_t bytes_allocated() const override;
    int64_t total_bytes_allocated() const override;
    int64_t num_allocations() const override;
    std::string backend_name() const override;

  private:
    arrow::Status admit(int64_t size);

    arrow_meter *meter_;
    // Arrow's own allocator would keep what a load frees, and training needs that memory.
    arrow::ProxyMemoryPool system_{arrow::system_memory_pool()};
};
