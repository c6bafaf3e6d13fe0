// A slot that is kept in a register needs no codec. Calls overwrite every vector register, so that
// serves only the slots whose values do not wait across one.

#include "Frames.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

namespace keymoat {
namespace {

using Moves = DenseMap<const MachineInstr *, const Move *>;

bool overwritesVectors(const MachineInstr &I, MCRegister Any) {
  return any_of(I.operands(), [&](const MachineOperand &Each) {
    return Each.isRegMask() && Each.clobbersPhysReg(Any);
  });
}

/// By the order of `Weights`.
BitVector findLiveAcrossCalls(const MachineFunction &MF, const Moves &ByInstruction,
                              const MapVector<int, uint64_t> &Weights) {
  const MCRegister Any = registerCalled(MF, "XMM0");
  BitVector Across(Weights.size());
  std::vector<BitVector> LiveIn(MF.getNumBlockIDs(), Across);
  for (bool HasChanged = true; std::exchange(HasChanged, false);)
    for (const MachineBasicBlock &Block : reverse(MF)) {
      BitVector Live(Weights.size());
      for (const MachineBasicBlock *Next : Block.successors())
        Live |= LiveIn[Next->getNumber()];
      for (const MachineInstr &I : reverse(Block))
        if (const Move *Found = ByInstruction.lookup(&I))
          Live[Weights.find(Found->Slot) - Weights.begin()] = !Found->Stores;
        else if (I.isCall() && overwritesVectors(I, Any))
          Across |= Live;
      HasChanged |= Live != LiveIn[Block.getNumber()];
      LiveIn[Block.getNumber()] = std::move(Live);
    }
  return Across;
}

} // namespace

DenseMap<int, unsigned> chooseSpares(MachineFunction &MF, ArrayRef<Move> All, bool Encrypts) {
  constexpr uint64_t WeightOfLoops = 16;
  DenseMap<int, unsigned> Spares;
  if (MF.getFunction().getCallingConv() == CallingConv::PreserveAll)
    return Spares;
  SmallPtrSet<const MachineBasicBlock *, 8> InLoops;
  for (auto Part = scc_begin(&MF); !Part.isAtEnd(); ++Part)
    if (Part.hasCycle())
      InLoops.insert(Part->begin(), Part->end());
  MapVector<int, uint64_t> Weights;
  Moves ByInstruction;
  SmallDenseSet<int> Unfit;
  for (const Move &Each : All)
    if (Each.Slot) {
      Weights[Each.Slot] += InLoops.contains(Each.Instruction->getParent()) ? WeightOfLoops : 1;
      ByInstruction[Each.Instruction] = &Each;
      if (!Each.Width.empty())
        Unfit.insert(Each.Slot);
    }
  const BitVector Across = findLiveAcrossCalls(MF, ByInstruction, Weights);
  SmallVector<std::pair<int, uint64_t>> Fit;
  for (const auto &[At, Slot] : enumerate(Weights))
    if (!Across[At] && !Unfit.contains(Slot.first))
      Fit.push_back(Slot);
  sort(Fit, [](auto One, auto Other) {
    return std::tie(One.second, One.first) > std::tie(Other.second, Other.first);
  });

  SmallVector<unsigned> Words; // The low ones are quicker.
  for (const unsigned Upper : {0, 1})
    for (unsigned Number = 0; Number < firstOfCodec(Encrypts); Number++)
      if (!MF.getRegInfo().isPhysRegUsed(registerCalled(MF, "YMM" + Twine(Number)), true))
        Words.push_back(2 * Number + Upper);
  for (const auto &[Slot, Spare] : zip(Fit, Words))
    Spares[Slot.first] = Spare;
  return Spares;
}

} // namespace keymoat
