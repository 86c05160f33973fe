// Joins two reasons to stop into one token.
#pragma once

#include <stop_token>

namespace gradwire::server {

class EitherStop {
 public:
  EitherStop(const std::stop_token& first, const std::stop_token& second)
      : on_first_(first, RequestStop{either_}), on_second_(second, RequestStop{either_}) {}

  std::stop_token token() const { return either_.get_token(); }

 private:
  struct RequestStop {
    std::stop_source source;
    void operator()() const { source.request_stop(); }
  };

  std::stop_source either_;
  std::stop_callback<RequestStop> on_first_;
  std::stop_callback<RequestStop> on_second_;
};

}  // namespace gradwire::server
