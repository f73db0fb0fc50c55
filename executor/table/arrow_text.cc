#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>
#include <arrow/util/compression.h>
#include <arrow/util/formatting.h>
#include <arrow/util/value_parsing.h>
#include <arrow/vendored/datetime.h>

extern "C" {
#include "executor/table/arrow_text.h"
}

using arrow::Status;

namespace {

bool succeeded(const Status &status, struct error *error) {
    return status.ok() || fail(error, "%s", status.message().c_str());
}

} // namespace

struct arrow_csv : arrow::csv::BlockParser {
    using BlockParser::BlockParser;
};

bool arrow_csv_parse(struct syntax syntax, size_t columns, struct bytes block,
                     void (*misfit)(void *, size_t, size_t), void *context, arrow_csv **out,
                     struct error *error) {
    std::string_view text(reinterpret_cast<const char *>(block.data), block.size);
    auto options = arrow::csv::ParseOptions::Defaults();
    options.delimiter = syntax.separator;
    options.escaping = syntax.escaping;
    options.newlines_in_values = true;
    options.ignore_empty_lines = !syntax.keeps_empty_lines;
    options.invalid_row_handler = [=](const arrow::csv::InvalidRow &row) {
        misfit(context, row.text.data() - text.data(), row.actual_columns);
        return arrow::csv::InvalidRowResult::Skip;
    };
    *out = new arrow_csv(arrow::system_memory_pool(), options, static_cast<int32_t>(columns));
    uint32_t parsed;
    return succeeded((*out)->ParseFinal(text, &parsed), error);
}

size_t arrow_csv_rows(const arrow_csv *csv) {
    return csv->num_rows();
}

void arrow_csv_column(const arrow_csv *csv, size_t column, struct bytes *cells, bool *quoted) {
    std::ignore = csv->VisitColumn(static_cast<int32_t>(column),
                                   [&](const uint8_t *data, uint32_t size, bool is_quoted) {
                                       *quoted++ = is_quoted;
                                       *cells++ = {data, size};
                                       return Status::OK();
                                   });
}

void arrow_csv_free(arrow_csv *csv) {
    delete csv;
}

bool arrow_parse_double(struct bytes text, double *out) {
    return arrow::internal::StringToFloat(reinterpret_cast<const char *>(text.data), text.size, '.',
                                          out);
}

size_t arrow_format_float(float value, char *out) {
    static arrow::internal::FloatToStringFormatter formatter;
    return formatter.FormatFloat(value, out, ARROW_NUMBER_BYTES);
}

size_t arrow_format_double(double value, char *out) {
    static arrow::internal::FloatToStringFormatter formatter;
    return formatter.FormatFloat(value, out, ARROW_NUMBER_BYTES);
}

bool arrow_zone_offset(struct bytes zone, int64_t local_seconds, int64_t *offset_seconds) {
    namespace date = arrow_vendored::date;
    try {
        const auto *found =
            date::locate_zone({reinterpret_cast<const char *>(zone.data), zone.size});
        auto local = date::local_seconds(std::chrono::seconds(local_seconds));
        *offset_seconds = found->get_info(local).first.offset.count();
        return true;
    } catch (const std::exception &) {
        return false;
    }
}

struct arrow_inflater {
    std::unique_ptr<arrow::util::Codec> codec;
    std::shared_ptr<arrow::util::Decompressor> stream;
};

bool arrow_inflater_open(enum codec codec, arrow_inflater **out, struct error *error) {
    auto *inflater = *out = new arrow_inflater;
    auto type = codec == CODEC_GZIP ? arrow::Compression::GZIP : arrow::Compression::ZSTD;
    return succeeded(arrow::util::Codec::Create(type).Value(&inflater->codec), error) &&
           succeeded(inflater->codec->MakeDecompressor().Value(&inflater->stream), error);
}

bool arrow_inflate(arrow_inflater *inflater, struct bytes *in, size_t room, struct buffer *out,
                   bool *ended, struct error *error) {
    if (inflater->stream->IsFinished() && !succeeded(inflater->stream->Reset(), error))
        return false;
    auto step = inflater->stream->Decompress(in->size, in->data, room, buffer_reserve(out, room));
    if (!succeeded(step.status(), error))
        return false;
    *in = {in->data + step->bytes_read, in->size - step->bytes_read};
    out->size += step->bytes_written;
    *ended = inflater->stream->IsFinished();
    return true;
}

void arrow_inflater_free(arrow_inflater *inflater) {
    delete inflater;
}
