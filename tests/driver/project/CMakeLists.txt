cmake_minimum_required(VERSION 3.20)
project(seal C ASM)

include(CheckSymbolExists)
check_symbol_exists(strtoul stdlib.h HAS_STRTOUL)
check_symbol_exists(no_such_function stdlib.h HAS_NONSENSE)
if(NOT HAS_STRTOUL OR HAS_NONSENSE)
  message(FATAL_ERROR "the compiler gave a wrong answer to a probe")
endif()

add_library(cipher STATIC cipher.c invert.S)
add_executable(seal main.c)
target_link_libraries(seal cipher)
