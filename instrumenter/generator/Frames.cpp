// The last pass over a coded function. Each access that is not the program's own is to the frame,
// and becomes a macro of the codec's. One that this does not know fails the link, as does a call
// that leaves coded code without a crossing.

#include "Frames.h"
#include "Generator.h"

#include "llvm/CodeGen/LivePhysRegs.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace keymoat {
namespace {

/// The operands of an x86 address, in their order.
enum { Base, Scale, Index, Displacement, Segment, AddressOperands };

class FrameRewriter {
public:
  FrameRewriter(MachineFunction &MF, bool Encrypts, std::string &Problems)
      : MF(MF), Registers(*MF.getSubtarget().getRegisterInfo()), Encrypts(Encrypts),
        Problems(Problems) {}

  void rewrite() {
    const MCRegister Flags = registerCalled(MF, "EFLAGS");
    for (MachineBasicBlock &Block : MF) {
      LivePhysRegs Live(Registers);
      Live.addLiveOuts(Block);
      for (MachineInstr &I : reverse(Block)) {
        if (std::optional<Move> Found = examine(I)) {
          // The quick way to load changes the flags, and its register before it is done.
          Found->MayBeQuick = !Live.contains(Flags) && Found->Register != "%rsp" &&
                              !StringRef(Found->Address).ends_with(Found->Register);
          Moves.push_back(std::move(*Found));
        }
        Live.stepBackward(I);
      }
    }
    const DenseMap<int, unsigned> Spares = chooseSpares(MF, Moves, Encrypts);
    for (const Move &Each : Moves) {
      const auto Spare = Spares.find(Each.Slot);
      const std::string Step =
          Each.Step ? "lea " + std::to_string(Each.Step) + "(%rsp), %rsp;" : "";
      const std::string Text = Each.Register.empty()   ? ""
                               : Spare == Spares.end() ? throughCodec(Each)
                                                       : throughSpare(Each, Spare->second);
      addAssembly(*Each.Instruction->getParent(), Each.Instruction,
                  Twine(Each.Stores ? Step : Text) + ";" + (Each.Stores ? Text : Step) +
                      Each.Narrowing);
      Each.Instruction->eraseFromParent();
    }
  }

private:
  static std::string throughCodec(const Move &M) {
    const StringRef Kind =
        M.Stores || !M.MayBeQuick || !M.Width.empty() ? M.Width : "_changing_flags";
    return ((M.Stores ? "keymoat_put" : "keymoat_get") + Kind + " " + M.Register + "," + M.Address)
        .str();
  }

  /// A "$" is doubled in inline assembly.
  static std::string throughSpare(const Move &M, unsigned Spare) {
    const std::string Vector = "%xmm" + std::to_string(Spare / 2),
                      Lane = Spare % 2 ? "$$1," : "$$0,";
    if (M.Stores)
      return "vpinsrq " + Lane + M.Register + "," + Vector + "," + Vector;
    return (Spare % 2 ? "vpextrq " + Lane : "vmovq ") + Vector + "," + M.Register;
  }

  StringRef nameOf(const MachineInstr &I) const {
    return MF.getSubtarget().getInstrInfo()->getName(I.getOpcode());
  }

  std::string spell(MCRegister Register) const {
    return "%" + StringRef(Registers.getName(Register)).lower();
  }

  MCRegister whole(MCRegister Register) const {
    for (const MCPhysReg Wider : Registers.superregs(Register))
      if (Registers.superregs(Wider).empty())
        return Wider;
    return Register;
  }

  std::nullopt_t refuse(const MachineInstr &I, const Twine &What) {
    const DILocation *Line = I.getDebugLoc();
    const DISubprogram *Source = MF.getFunction().getSubprogram();
    const std::string Place =
        Line && Line->getLine() ? (Line->getFilename() + ":" + Twine(Line->getLine())).str()
        : Source                ? (Source->getFilename() + ":" + Twine(Source->getLine())).str()
                                : MF.getName().str();
    Problems +=
        (Place + ": error: this compiles to " + What + ", which cannot be masked or encrypted\n")
            .str();
    return std::nullopt;
  }

  std::nullopt_t examineCall(MachineInstr &I) {
    const MachineOperand &Target =
        I.getOperand(I.mayLoad() && I.getNumOperands() > Displacement ? Displacement : 0);
    const auto *Callee = Target.isGlobal() ? dyn_cast<Function>(Target.getGlobal()) : nullptr;
    const StringRef Name = Callee              ? Callee->getName()
                           : Target.isSymbol() ? Target.getSymbolName()
                                               : "";
    if (Name == "__stack_chk_fail")
      addAssembly(*I.getParent(), I, "vzeroall");
    else if (!Name.empty() && !Name.starts_with("keymoat_cross_") &&
             !Name.starts_with("__llvm_retpoline_") &&
             !(Callee && Callee->hasFnAttribute(CodedAttribute)))
      return refuse(I, "a call of '" + Name + "'");
    return std::nullopt;
  }

  /// The slot, if `Access` says which.
  static std::optional<int> slotOf(const MachineMemOperand &Access) {
    const auto *Slot = dyn_cast_or_null<FixedStackPseudoSourceValue>(Access.getPseudoValue());
    return Slot ? std::optional(Slot->getFrameIndex()) : std::nullopt;
  }

  bool isOfFrame(const MachineMemOperand &Access) const {
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    if (Frame.hasStackProtectorIndex() && slotOf(Access) == Frame.getStackProtectorIndex())
      return false;
    if (const PseudoSourceValue *Source = Access.getPseudoValue())
      return Source->isStack() || slotOf(Access);
    return !Access.getValue() && !Access.getAddrSpace();
  }

  /// A constant, or the stack protector's value.
  bool readsPublicData(const MachineInstr &I) const {
    return !I.mayStore() && any_of(I.explicit_operands(), [&](const MachineOperand &Each) {
      return Each.isReg() && is_contained({"%rip", "%fs"}, spell(Each.getReg()));
    });
  }

  bool touchesFrame(const MachineInstr &I) const {
    if (!I.memoperands_empty())
      return any_of(I.memoperands(), [&](const auto *Each) { return isOfFrame(*Each); });
    const bool HasAddress = any_of(I.getDesc().operands(), [](const MCOperandInfo &Each) {
      return Each.OperandType == MCOI::OPERAND_MEMORY;
    });
    // A probe of the stack stores or XORs a zero.
    static const Regex Probe("^(MOV|X?OR)(32|64)mi"), Implicit("^(PUSH|POP|REP_)");
    if (Probe.match(nameOf(I)) && I.getOperand(AddressOperands).getImm() == 0 &&
        spell(I.getOperand(Base).getReg()) == "%rsp" && I.getOperand(Displacement).getImm() == 0)
      return false;
    return Implicit.match(nameOf(I)) || (HasAddress && !readsPublicData(I));
  }

  std::optional<Move> examine(MachineInstr &I) {
    if (I.isCall())
      return examineCall(I);
    if (I.isInlineAsm() || I.isReturn() || !I.mayLoadOrStore() || !touchesFrame(I))
      return std::nullopt;
    const StringRef Name = nameOf(I);
    if (Name == "PUSH64r" || Name == "POP64r")
      return savedRegister(I);
    static const Regex General("^MOV(8|16|32|64)(mr|rm)(_NOREX)?$|^MOVZX32rm(8|16)(_NOREX)?$"),
        Low("^VMOV(S[SD]|LP[SD]|PQI2QI|QI2PQI|PDI2DI|DI2PDI)(mr|rm)(_alt)?$"),
        Vector("^VMOV([AU]P[SD]|DQ[AU])Y?(mr|rm)$");
    const StringRef Width = General.match(Name)  ? ""
                            : Low.match(Name)    ? "_low"
                            : Name.contains('Y') ? "_ymm"
                                                 : "_xmm";
    if ((Width.ends_with("mm") && !Vector.match(Name)) || !I.hasOneMemOperand() ||
        I.getNumExplicitOperands() != AddressOperands + 1)
      return refuse(I, "the instruction " + Name);
    return moveOf(I, Width);
  }

  /// One that only aligns the stack has no value.
  Move savedRegister(MachineInstr &I) const {
    const MachineOperand &Saved = I.getOperand(0);
    const bool IsSaved = any_of(MF.getFrameInfo().getCalleeSavedInfo(), [&](const auto &Each) {
      return Each.getReg() == Saved.getReg().asMCReg();
    });
    const bool HasValue =
        IsSaved || spell(Saved.getReg()) == "%rbp" ||
        !(I.getFlag(MachineInstr::FrameSetup) || I.getFlag(MachineInstr::FrameDestroy));
    Move Found{&I, I.mayStore(), "", HasValue && !Saved.isUndef() ? spell(Saved.getReg()) : "",
               "0,%rsp"};
    Found.Step = Found.Stores ? -Word : Word;
    Found.Slot = IsSaved && !Saved.isUndef() ? -static_cast<int>(Saved.getReg().id()) : 0;
    return Found;
  }

  std::optional<Move> moveOf(MachineInstr &I, StringRef Width) {
    const bool Stores = I.mayStore();
    auto Part = [&](unsigned At) -> const MachineOperand & { return I.getOperand(At + !Stores); };
    const MCRegister Moved = I.getOperand(Stores ? AddressOperands : 0).getReg();
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    const MachineMemOperand &Access = **I.memoperands_begin();
    const std::optional<int> Slot = slotOf(Access);
    const uint64_t Size = Access.getSize().getValue();
    // A narrow store is made a whole word, so nothing else may be in that.
    const bool MayWiden = !Stores || Size >= Word || !Slot || Frame.getObjectSize(*Slot) <= Word ||
                          Frame.isSpillSlotObjectIndex(*Slot);
    if (!Access.getPseudoValue() || !Part(Base).isReg() || Part(Index).getReg() ||
        !Part(Displacement).isImm() || Part(Displacement).getImm() % Word || !MayWiden ||
        StringRef(Registers.getName(Moved)).ends_with("H"))
      return refuse(I, "the instruction " + nameOf(I) + " on a part of a stack slot");

    Move Found{&I, Stores, Width, Width.empty() ? spell(whole(Moved)) : spell(Moved).substr(4),
               std::to_string(Part(Displacement).getImm()) + "," + spell(Part(Base).getReg())};
    if (Slot && *Slot >= 0 && Frame.isSpillSlotObjectIndex(*Slot))
      Found.Slot = *Slot + 1;
    const StringRef Name = nameOf(I);
    if (!Stores && (Name == "MOV32rm" || Name.starts_with("MOVZX")))
      Found.Narrowing = narrowing(Moved, Name == "MOV32rm" ? 32 : Name.contains("rm16") ? 16 : 8);
    return Found;
  }

  std::string narrowing(MCRegister Register, unsigned Bits) const {
    for (const MCPhysReg Low : Registers.subregs(Register))
      if (const unsigned Part = Registers.getSubRegIndex(Register, Low);
          Registers.getSubRegIdxSize(Part) == Bits && Registers.getSubRegIdxOffset(Part) == 0)
        return "movzx " + spell(Low) + "," + spell(Register);
    return "mov " + spell(Register) + "," + spell(Register);
  }

  MachineFunction &MF;
  const TargetRegisterInfo &Registers;
  const bool Encrypts;
  std::string &Problems;
  std::vector<Move> Moves;
};

struct Rewrite : CodedPass<Rewrite> {
  Rewrite(bool Encrypts, std::string &Problems) : Encrypts(Encrypts), Problems(Problems) {}
  void rewrite(MachineFunction &MF) const { FrameRewriter(MF, Encrypts, Problems).rewrite(); }

  bool Encrypts;
  std::string &Problems;
};

} // namespace

Pass *rewriteFrames(bool Encrypts, std::string &Problems) {
  return new Rewrite(Encrypts, Problems);
}

} // namespace keymoat
