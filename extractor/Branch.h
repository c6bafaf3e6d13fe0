// A value of one of the plan's algebraic types, whose branches hold a position or nothing.
#pragma once

#include <cstdint>
#include <tuple>

namespace keymoat {

/// `Of` has the branches as the enumeration `Kinds`, and their `Names`.
template <typename Of> struct Branch : Of {
  typename Of::Kinds Kind{};
  int64_t Position = 0;

  bool operator<(const Branch &Other) const {
    return std::tie(Kind, Position) < std::tie(Other.Kind, Other.Position);
  }
};

} // namespace keymoat
