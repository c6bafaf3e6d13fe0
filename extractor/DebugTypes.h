// The source's types, as the debug information has them.
#pragma once

#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DebugInfoMetadata.h"

namespace keymoat {

/// A type under its typedefs and qualifiers, and the innermost typedef's name.
inline std::pair<const llvm::DIType *, llvm::StringRef> bareType(const llvm::DIType *T) {
  llvm::StringRef Typedef;
  while (const auto *Derived = llvm::dyn_cast_or_null<llvm::DIDerivedType>(T)) {
    if (Derived->getTag() == llvm::dwarf::DW_TAG_pointer_type)
      break;
    if (Derived->getTag() == llvm::dwarf::DW_TAG_typedef)
      Typedef = Derived->getName();
    T = Derived->getBaseType();
  }
  return {T, Typedef};
}

inline bool hasTag(const llvm::DIType *T, llvm::dwarf::Tag Tag) {
  T = bareType(T).first;
  return T && T->getTag() == Tag;
}

inline bool isPointer(const llvm::DIType *T) { return hasTag(T, llvm::dwarf::DW_TAG_pointer_type); }

/// What a pointer type points to.
inline const llvm::DIType *pointee(const llvm::DIType *T) {
  return llvm::cast<llvm::DIDerivedType>(bareType(T).first)->getBaseType();
}

/// The elements of an array of any rank; any other type is its own.
inline const llvm::DIType *elementType(const llvm::DIType *T) {
  while (hasTag(T, llvm::dwarf::DW_TAG_array_type))
    T = llvm::cast<llvm::DICompositeType>(bareType(T).first)->getBaseType();
  return T;
}

/// A struct or union, and the name that Clang gives its IR type.
inline std::pair<const llvm::DICompositeType *, llvm::StringRef> asStruct(const llvm::DIType *T) {
  if (!hasTag(T, llvm::dwarf::DW_TAG_structure_type) && !hasTag(T, llvm::dwarf::DW_TAG_union_type))
    return {};
  const auto [Bare, Typedef] = bareType(T);
  return {llvm::cast<llvm::DICompositeType>(Bare),
          Bare->getName().empty() ? Typedef : Bare->getName()};
}

} // namespace keymoat
