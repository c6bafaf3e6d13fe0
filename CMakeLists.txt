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
add_link_options(-fuse-ld=lld)

# The LLVM to build against is the one that the compiler belongs to.
execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-prog-name=llvm-config
                OUTPUT_VARIABLE llvm_config OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND "${llvm_config}" --cmakedir
                OUTPUT_VARIABLE LLVM_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(LLVM REQUIRED CONFIG)
file(WRITE "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/llvm-version" "${LLVM_VERSION_MAJOR}\n")
add_library(llvm INTERFACE)
target_include_directories(llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_compile_options(llvm INTERFACE -O1 -fno-exceptions)

add_subdirectory(extractor)
add_subdirectory(instrumenter)
add_subdirectory(runtime)
