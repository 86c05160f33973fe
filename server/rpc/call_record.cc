#include "server/rpc/call_record.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/access/secret.h"
#include "server/graphs/names.h"
#include "server/log/log.h"
#include "server/rpc/text.h"

namespace gradwire::server {
namespace {

double InSeconds(std::chrono::duration<double> duration) { return duration.count(); }

// The caller's own, if that is plain and short, and otherwise a new one.
std::string RequestId(absl::string_view given) {
  constexpr size_t kMaxLength = 128;
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_./+", c);
  };
  if (!given.empty() && given.size() <= kMaxLength && std::ranges::all_of(given, is_plain)) {
    return std::string(given);
  }
  static const std::string process = NewSecret().substr(0, 8);
  static std::atomic<uint64_t> count = 0;
  return absl::StrCat(process, "-", ++count);
}

// From a W3C `traceparent` header. Empty unless it has a valid one.
// "00-<trace id: 32 digits>-<parent id: 16>-<flags: 2>". Later versions may add to the end.
absl::string_view TraceId(absl::string_view traceparent) {
  if (traceparent.size() < 55 || traceparent[2] != '-' || traceparent[35] != '-') return {};
  const absl::string_view id = traceparent.substr(3, 32);
  const bool is_valid = id.find_first_not_of("0123456789abcdef") == absl::string_view::npos &&
                        id.find_first_not_of('0') != absl::string_view::npos;
  return is_valid ? id : absl::string_view();
}

}  // namespace

void CallRecord::Report(const Method& method, const absl::Status& outcome, GraphMetrics& metrics,
                        Headers header) {
  const double seconds = InSeconds(Clock::now() - arrival);
  const size_t index = &method - Methods().data();
  metrics.RecordCall(index, outcome.code(), seconds);
  if (computed) {
    metrics.RecordCompute(index, InSeconds(computed->began - arrival),
                          InSeconds(computed->ended - computed->began));
    if (calls_led > 0) metrics.RecordBatch(calls_led);
  }

  LogLevel level = outcome.ok() && note.empty() ? LogLevel::kDebug : LogLevel::kInfo;
  if (absl::IsInternal(outcome) || absl::IsDataLoss(outcome)) level = LogLevel::kError;
  if (outcome.ok() && !IsLogged(level)) return;
  request_id = RequestId(header(kRequestIdHeader));
  if (!outcome.ok() && !(IsLogged(level) && MayLogAnotherFailure())) return;

  // What is wrong with an argument is often one of its numbers, so only the caller hears that.
  const absl::string_view text = outcome.ok()                       ? note
                                 : absl::IsInvalidArgument(outcome) ? absl::string_view()
                                                                    : outcome.message();
  const bool is_name = CheckName("graph", graph).ok();
  Log(level, StatusMessage(text),
      {{"method", method.descriptor->name()},
       {"code", absl::StatusCodeToString(outcome.code())},
       {"ms", std::round(seconds * 1e6) / 1e3},
       {"graph", is_name ? graph : absl::string_view()},
       {"request_id", request_id},
       {"trace_id", TraceId(header("traceparent"))}});
}

}  // namespace gradwire::server
