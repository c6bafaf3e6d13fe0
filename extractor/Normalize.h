// The form of IR that facts describe. Normalising twice changes nothing.
#pragma once

#include "llvm/IR/Module.h"

namespace keymoat {

/// Runs always-inline and mem2reg, gives each struct passed by value a variable of its own, drops
/// repeated loads of a local pointer, marks what returns twice, and records struct names.
void normalize(llvm::Module &M);

/// The source's name for a struct type, or "" if it has none.
llvm::StringRef structName(const llvm::Type &T);

} // namespace keymoat
