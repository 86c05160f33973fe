#include "engine/autodiff/family_rules.h"

namespace gradwire {

const FamilyRules& LayerRules() {
  static constexpr FamilyRules kRules{};
  return kRules;
}

}  // namespace gradwire
