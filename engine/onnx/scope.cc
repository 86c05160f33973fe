#include "engine/onnx/scope.h"

#include <utility>
#include <variant>

#include "engine/tensor/status.h"

namespace gradwire {

absl::Status Scope::Declare(const std::string& name, std::string unique, bool ready) {
  if (entries_.try_emplace(name, Entry{std::move(unique), ready}).second) return absl::OkStatus();
  return InvalidArgument("tensor '", name, "' is defined twice");
}

const std::string& Scope::MakeReady(const std::string& name) {
  Entry& entry = entries_.at(name);
  entry.ready = true;
  return entry.unique;
}

const std::string* Scope::Find(absl::string_view name) const {
  const std::string* later = nullptr;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto entry = scope->entries_.find(name);
    if (entry == scope->entries_.end()) continue;
    if (entry->second.ready) return &entry->second.unique;
    if (later == nullptr) later = &entry->second.unique;
  }
  return later;
}

Scope::Bound Scope::Bind(const Attribute& attribute) const {
  const auto* reference = std::get_if<AttributeReference>(&attribute);
  if (reference == nullptr) return {&attribute, this};
  const Attributes& given = call_->node.attributes;
  if (const auto entry = given.find(reference->name); entry != given.end()) {
    if (const Bound bound = call_->caller.Bind(entry->second); bound.value != nullptr) return bound;
  }
  for (const OnnxFunction* function : {&call_->named, &call_->function}) {
    const auto entry = function->defaults.find(reference->name);
    if (entry != function->defaults.end()) return {&entry->second, this};
  }
  return {};
}

}  // namespace gradwire
