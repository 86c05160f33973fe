#include "server/rpc/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/tensor/status.h"

namespace gradwire::server {
namespace {

// From here on, doubles skip whole numbers, so one may already have been rounded.
constexpr double kExactIntegerLimit = 0x1p53;

// Empty if T cannot hold `number`. Only a floating-point T may round it.
template <typename T, typename Number>
std::optional<T> Convert(Number number) {
  if constexpr (std::is_same_v<T, Float16> && std::is_integral_v<Number>) {
    // GCC 16 assumes that no integer converts to an infinity, and would drop the check below.
    constexpr double kFirstInfinite = 65520;
    if (std::abs(static_cast<double>(number)) >= kFirstInfinite) return std::nullopt;
    return static_cast<T>(number);
  } else if constexpr (IsFloat(DTypeOf<T>())) {
    const auto rounded = static_cast<T>(number);
    const bool overflow =
        std::isinf(static_cast<double>(rounded)) && !std::isinf(static_cast<double>(number));
    return overflow ? std::nullopt : std::optional(rounded);
  } else if constexpr (std::is_floating_point_v<Number>) {
    const bool whole = std::trunc(number) == number && std::abs(number) < kExactIntegerLimit;
    return whole ? Convert<T>(static_cast<int64_t>(number)) : std::nullopt;
  } else if constexpr (std::is_same_v<T, bool>) {
    return number == 0 || number == 1 ? std::optional(number == 1) : std::nullopt;
  } else {
    return std::in_range<T>(number) ? std::optional(static_cast<T>(number)) : std::nullopt;
  }
}

// In the fewest digits that tell it from every other Number.
template <typename Number>
std::string Print(Number number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number).ptr};
}

template <typename Number>
absl::Status Fill(const google::protobuf::RepeatedField<Number>& numbers, Tensor& tensor) {
  const int64_t filled = VisitDType(tensor.dtype(), [&]<typename T>() {
    T* const elements = tensor.mutable_values<T>().data();
    for (int i = 0; i < numbers.size(); ++i) {
      const std::optional<T> element = Convert<T>(numbers[i]);
      if (!element) return i;
      elements[i] = *element;
    }
    return numbers.size();
  });
  if (filled == numbers.size()) return absl::OkStatus();
  const bool rule_applies = std::is_floating_point_v<Number> && IsInteger(tensor.dtype());
  return InvalidArgument(
      "element ", filled, " is ", Print(numbers[static_cast<int>(filled)]), ", which does not fit ",
      Name(tensor.dtype()),
      rule_applies ? " (in `values`, an integer must be whole and below 2^53 in size)" : "");
}

// The double nearest to the shortest decimal that rounds to `x`. Printers of doubles then show that
// decimal, and rounding it to T gives `x` back.
template <typename T>
double AsShortDecimal(T x) {
  const auto exact = static_cast<double>(x);
  char text[32];
  double decimal = 0;
  const auto rounds_back = [&](std::to_chars_result printed) {
    std::from_chars(text, printed.ptr, decimal);
    return static_cast<T>(decimal) == x;
  };
  constexpr auto kFormat = std::chars_format::scientific;
  if constexpr (std::is_same_v<T, float>) {
    if (rounds_back(std::to_chars(text, std::end(text), x, kFormat))) return decimal;
  } else if constexpr (IsHalf(DTypeOf<T>())) {
    // The standard library cannot print these types. Five digits are always enough.
    for (int digits = 1; digits <= 5; ++digits) {
      if (rounds_back(std::to_chars(text, std::end(text), exact, kFormat, digits - 1))) {
        return decimal;
      }
    }
  }
  return exact;
}

}  // namespace

int64_t CountNumbers(const v1::Tensor& message) {
  return int64_t{message.values_size()} + message.int_values_size() + message.uint_values_size();
}

absl::StatusOr<Tensor> ReadNumbers(const v1::Tensor& message, const TensorType& type) {
  const int64_t count = CountNumbers(message);
  if (count !=
      std::max({message.values_size(), message.int_values_size(), message.uint_values_size()})) {
    return InvalidArgument("only one of `values`, `int_values` and `uint_values` may be set");
  }
  GW_RETURN_IF_ERROR(CheckShape(type.shape));
  if (count != type.size()) {
    return InvalidArgument(ToString(type), " takes ", type.size(), " numbers, but ", count,
                           " came");
  }
  GW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  GW_RETURN_IF_ERROR(Fill(message.values(), tensor));
  GW_RETURN_IF_ERROR(Fill(message.int_values(), tensor));
  GW_RETURN_IF_ERROR(Fill(message.uint_values(), tensor));
  return tensor;
}

void WriteNumbers(const Tensor& tensor, int64_t first, int64_t count, v1::Tensor& message) {
  VisitDType(tensor.dtype(), [&]<typename T>() {
    for (const T element : tensor.values<T>().subspan(first, count)) {
      if constexpr (IsFloat(DTypeOf<T>())) {
        message.add_values(AsShortDecimal(element));
      } else if constexpr (std::is_same_v<T, uint64_t>) {
        message.add_uint_values(element);
      } else {
        message.add_int_values(element);
      }
    }
  });
}

}  // namespace gradwire::server
