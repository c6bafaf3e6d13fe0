add_executable(keymoat-instrument Instrument.cpp
  plan/Plan.cpp plan/Replicate.cpp
  abi/Labels.cpp abi/Runtime.cpp
  relocate/Globals.cpp relocate/Locals.cpp
  gates/Calls.cpp gates/Dispatch.cpp gates/Entries.cpp gates/Exits.cpp gates/Gates.cpp
  gates/Outline.cpp gates/Stubs.cpp gates/Unwinding.cpp
  stores/Arguments.cpp stores/Codec.cpp stores/Crossings.cpp stores/Split.cpp)
target_include_directories(keymoat-instrument PRIVATE . ..)
target_link_libraries(keymoat-instrument ir)
target_precompile_headers(keymoat-instrument REUSE_FROM keymoat-extract)

add_library(substitute MODULE link/Substitute.cpp link/Polish.cpp
  generator/Accesses.cpp generator/Domains.cpp generator/Frames.cpp generator/Generator.cpp
  generator/Merge.cpp generator/Offsets.cpp
  generator/Prepare.cpp generator/Registers.cpp generator/Spares.cpp generator/Variants.cpp)
target_include_directories(substitute PRIVATE . ..)
target_link_libraries(substitute ir)
