#include "engine/autodiff/family_rules.h"

namespace gradwire {

const FamilyRules& WindowRules() {
  static constexpr FamilyRules kRules{};
  return kRules;
}

}  // namespace gradwire
