// What the passes over machine code share. LLVM does not install the headers of its x86 back end,
// so they know registers and instructions by name.
#pragma once

#include "Modules.h"

#include "runtime/layout.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

namespace keymoat {

constexpr int Word = 8;
constexpr unsigned VectorRegisters = 16;

/// The vector registers from this one on are those of runtime/coded/mask.S or encrypt.S.
constexpr unsigned firstOfCodec(bool Encrypts) {
  return Encrypts ? ENCRYPT_REGISTER : MASK_REGISTER;
}

/// Calls `Self::rewrite` for each coded function.
template <typename Self> class CodedPass : public llvm::MachineFunctionPass {
  static inline char ID = 0;
  CodedPass() : MachineFunctionPass(ID) {}
  friend Self;

  bool runOnMachineFunction(llvm::MachineFunction &MF) override {
    const bool IsCoded = MF.getFunction().hasFnAttribute(CodedAttribute);
    if (IsCoded)
      static_cast<Self *>(this)->rewrite(MF);
    return IsCoded;
  }
};

llvm::MCRegister registerCalled(const llvm::MachineFunction &MF, const llvm::Twine &Name);
llvm::MachineInstrBuilder addAssembly(llvm::MachineBasicBlock &Block,
                                      llvm::MachineBasicBlock::iterator Before,
                                      const llvm::Twine &Text);

/// A move between a register and the frame: a spill, a reload, a saved register or an argument.
struct Move {
  llvm::MachineInstr *Instruction;
  bool Stores;
  /// "" for a general register, and else "_low", "_xmm" or "_ymm", as the macros are called.
  llvm::StringRef Width;
  /// As a macro takes them.
  std::string Register, Address;
  /// What follows a load, to clear the upper part of its register.
  std::string Narrowing{};
  /// By how much the instruction moves the stack pointer.
  int Step = 0;
  /// The same for all moves to and from a slot that nothing else reads. 0 for any other.
  int Slot = 0;
  bool MayBeQuick = false;
};

/// For the busiest slots, a word of a vector register that their function leaves unused: twice its
/// number, and one more for its upper word.
llvm::DenseMap<int, unsigned> chooseSpares(llvm::MachineFunction &MF, llvm::ArrayRef<Move> Moves,
                                           bool Encrypts);

} // namespace keymoat
