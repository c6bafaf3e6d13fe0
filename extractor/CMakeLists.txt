file(GLOB schema "${PROJECT_SOURCE_DIR}/facts-schema/*.dl")
set(generator "${PROJECT_SOURCE_DIR}/tools/generate_schema.py")
add_custom_command(
  OUTPUT Schema.h
  COMMAND ${CMAKE_COMMAND} -E env "PYTHONPATH=${PROJECT_SOURCE_DIR}/pipelines"
          python3 "${generator}" header Schema.h.new
  COMMAND ${CMAKE_COMMAND} -E copy_if_different Schema.h.new Schema.h
  DEPENDS ${schema} "${generator}"
  VERBATIM)

# What the instrumenter shares with the extractor.
add_library(ir OBJECT Modules.cpp Normalize.cpp Relations.cpp Schema.h)
target_include_directories(ir PUBLIC .)
target_include_directories(ir SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(ir PUBLIC llvm LLVM)

add_library(envelope OBJECT Envelope.cpp)
target_link_libraries(envelope ir)

add_executable(keymoat-prepare Prepare.cpp)
target_link_libraries(keymoat-prepare envelope ir)

find_library(CLANG_LIBRARY clang-cpp HINTS "${LLVM_LIBRARY_DIR}" REQUIRED)
add_executable(keymoat-compile Compile.cpp)
target_link_libraries(keymoat-compile "${CLANG_LIBRARY}" envelope ir)

add_executable(keymoat-bind Bind.cpp)
target_link_libraries(keymoat-bind ir)

add_executable(keymoat-extract
  Extract.cpp BodyFacts.cpp BranchFacts.cpp GlobalFacts.cpp MemberFacts.cpp SourceFacts.cpp)
target_link_libraries(keymoat-extract ir)
# Reading these is most of the time that a file takes.
target_precompile_headers(keymoat-extract PRIVATE <llvm/IR/DebugInfo.h> <llvm/IR/IRBuilder.h>
  <llvm/Analysis/LoopInfo.h> <llvm/Transforms/Utils/BasicBlockUtils.h> <map> <set>)

add_library(pragma MODULE PragmaPlugin.cpp)
target_link_libraries(pragma llvm)
