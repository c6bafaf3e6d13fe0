# The native parts. `make build` drives this; the results land in build/lib/keymoat.
cmake_minimum_required(VERSION 3.20)
project(keymoat C CXX ASM)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
foreach(kind RUNTIME LIBRARY ARCHIVE)
  set(CMAKE_${kind}_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/../lib/keymoat")
endforeach()
add_compile_options(-Wall -Wextra -Werror)
add_link_options(-fuse-ld=lld-19)

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
add_library(llvm INTERFACE)
target_include_directories(llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_compile_options(llvm INTERFACE -O1 -fno-exceptions)

add_subdirectory(extractor)
add_subdirectory(instrumenter)
add_subdirectory(runtime)
