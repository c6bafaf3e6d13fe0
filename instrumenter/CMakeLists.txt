add_executable(keymoat-instrument Instrument.cpp
  plan/Plan.cpp plan/Replicate.cpp
  abi/Labels.cpp abi/Runtime.cpp
  relocate/Globals.cpp relocate/Locals.cpp
  gates/Calls.cpp gates/Dispatch.cpp gates/Entries.cpp gates/Exits.cpp gates/Gates.cpp
  gates/Outline.cpp gates/Stubs.cpp gates/Unwinding.cpp)
target_include_directories(keymoat-instrument PRIVATE . ..)
target_link_libraries(keymoat-instrument ir)
target_precompile_headers(keymoat-instrument REUSE_FROM keymoat-extract)

add_library(substitute MODULE link/Substitute.cpp link/Polish.cpp)
target_link_libraries(substitute ir)
