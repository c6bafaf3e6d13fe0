// What the frames need of the register allocator: that it leaves the codec's registers alone, and
// that each of its slots has whole words.

#include "Frames.h"
#include "Generator.h"

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

namespace keymoat {
namespace {

/// LLVM cannot reserve a vector register on x86. But one that is live throughout stays unused.
struct Reserve : CodedPass<Reserve> {
  explicit Reserve(bool Encrypts) : Encrypts(Encrypts) {}

  void rewrite(MachineFunction &MF) const {
    SmallVector<MCRegister> Reserved;
    for (unsigned Number = firstOfCodec(Encrypts); Number < VectorRegisters; Number++)
      Reserved.push_back(registerCalled(MF, "YMM" + Twine(Number)));
    for (MachineBasicBlock &Block : MF) {
      const MachineInstrBuilder Use = addAssembly(Block, Block.getFirstTerminator(), "");
      for (const MCRegister Each : Reserved) {
        Block.addLiveIn(Each);
        Use.addReg(Each, RegState::Implicit);
      }
    }
  }

  bool Encrypts;
};

struct Widen : CodedPass<Widen> {
  static void rewrite(MachineFunction &MF) {
    MachineFrameInfo &Frame = MF.getFrameInfo();
    for (int Slot = 0; Slot < Frame.getObjectIndexEnd(); Slot++)
      if (!Frame.isDeadObjectIndex(Slot) && !Frame.isVariableSizedObjectIndex(Slot)) {
        Frame.setObjectSize(Slot, alignTo(Frame.getObjectSize(Slot), Word));
        Frame.setObjectAlignment(Slot, std::max(Frame.getObjectAlign(Slot), Align(Word)));
      }
  }
};

} // namespace

MCRegister registerCalled(const MachineFunction &MF, const Twine &Name) {
  static StringMap<MCRegister> Known;
  const TargetRegisterInfo &Registers = *MF.getSubtarget().getRegisterInfo();
  if (Known.empty())
    for (unsigned Each = 1; Each < Registers.getNumRegs(); Each++)
      Known[Registers.getName(Each)] = Each;
  return Known.lookup(Name.str());
}

MachineInstrBuilder addAssembly(MachineBasicBlock &Block, MachineBasicBlock::iterator Before,
                                const Twine &Text) {
  MachineFunction &MF = *Block.getParent();
  const MCInstrDesc &Assembly = MF.getSubtarget().getInstrInfo()->get(TargetOpcode::INLINEASM);
  return BuildMI(Block, Before, Block.findDebugLoc(Before), Assembly)
      .addExternalSymbol(MF.createExternalSymbolName(Text.str()))
      .addImm(InlineAsm::Extra_HasSideEffects);
}

Pass *reserveRegisters(bool Encrypts) { return new Reserve(Encrypts); }
Pass *widenSlots() { return new Widen; }

} // namespace keymoat
