#include "executor/table/arrow_meter.hh"

#include <arrow/status.h>

extern "C" {
#include "executor/memory_budget.h"
#include "executor/table/arrow_parquet.h"
}

using arrow::Status;

// Claims rise in steps of this size, as each step takes a lock.
constexpr uint64_t claim_step_bytes = 256 << 10;

Status MeteredPool::admit(int64_t size) {
    uint64_t wanted = meter_->other_bytes + system_.bytes_allocated() + std::max<int64_t>(size, 0);
    uint64_t claim =
        std::min((wanted / claim_step_bytes + 1) * claim_step_bytes, meter_->limit_bytes);
    if (wanted <= claim && memory_claim_try(claim))
        return Status::OK();
    meter_->refused_bytes = wanted;
    return Status::OutOfMemory("the reader has no more memory");
}

Status MeteredPool::Allocate(int64_t size, int64_t alignment, uint8_t **out) {
    ARROW_RETURN_NOT_OK(admit(size));
    return system_.Allocate(size, alignment, out);
}

// Aligned memory is moved by copying, so for a moment both blocks exist.
Status MeteredPool::Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                               uint8_t **memory) {
    ARROW_RETURN_NOT_OK(admit(new_size));
    return system_.Reallocate(old_size, new_size, alignment, memory);
}

void MeteredPool::Free(uint8_t *memory, int64_t size, int64_t alignment) {
    system_.Free(memory, size, alignment);
}

int64_t MeteredPool::bytes_allocated() const {
    return system_.bytes_allocated();
}

int64_t MeteredPool::total_bytes_allocated() const {
    return system_.total_bytes_allocated();
}

int64_t MeteredPool::num_allocations() const {
    return system_.num_allocations();
}

std::string MeteredPool::backend_name() const {
    return system_.backend_name();
}
