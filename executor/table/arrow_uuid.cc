#include "executor/table/arrow_uuid.hh"

#include <arrow/array/builder_binary.h>
#include <arrow/extension/uuid.h>
#include <charconv>

namespace {

constexpr int uuid_bytes = 16;

bool dash_before(int byte) {
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

} // namespace

arrow::Result<std::shared_ptr<arrow::Array>> uuids_to_text(const arrow::Array &uuids,
                                                           arrow::MemoryPool *pool) {
    const auto &stored = static_cast<const arrow::FixedSizeBinaryArray &>(
        *static_cast<const arrow::ExtensionArray &>(uuids).storage());
    arrow::StringBuilder builder(pool);
    std::string text;
    for (int64_t row = 0; row < stored.length(); row++) {
        text.clear();
        for (int byte = 0; stored.IsValid(row) && byte < uuid_bytes; byte++) {
            text.append(dash_before(byte), '-');
            text += "0123456789abcdef"[stored.GetValue(row)[byte] >> 4];
            text += "0123456789abcdef"[stored.GetValue(row)[byte] & 15];
        }
        ARROW_RETURN_NOT_OK(stored.IsValid(row) ? builder.Append(text) : builder.AppendNull());
    }
    return builder.Finish();
}

arrow::Result<std::shared_ptr<arrow::Array>> uuids_from_text(const arrow::Array &text,
                                                             arrow::MemoryPool *pool) {
    const auto &spelt = static_cast<const arrow::StringArray &>(text);
    arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(uuid_bytes), pool);
    for (int64_t row = 0; row < spelt.length(); row++) {
        uint8_t bytes[uuid_bytes];
        const char *at = spelt.GetView(row).data();
        for (int byte = 0; spelt.IsValid(row) && byte < uuid_bytes; byte++) {
            at += dash_before(byte);
            at = std::from_chars(at, at + 2, bytes[byte], 16).ptr;
        }
        ARROW_RETURN_NOT_OK(spelt.IsValid(row) ? builder.Append(bytes) : builder.AppendNull());
    }
    ARROW_ASSIGN_OR_RAISE(auto stored, builder.Finish());
    return arrow::ExtensionType::WrapArray(arrow::extension::uuid(), stored);
}
