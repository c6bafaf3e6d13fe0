# cmake -B . -DCMAKE_C_COMPILER=keymoat-cc -DCMAKE_BUILD_TYPE=Release && cmake --build .

cmake_minimum_required(VERSION 3.20)
project(seal C)

add_library(cipher STATIC ../src/cipher.c)
add_executable(seal ../src/main.c)
target_link_libraries(seal cipher)

# Under any other compiler, this is an ordinary build.
include(CheckSymbolExists)
check_symbol_exists(__KEYMOAT__ stddef.h HAS_KEYMOAT)
if(HAS_KEYMOAT)
  set(tags "${PROJECT_SOURCE_DIR}/../tags.toml")
  target_link_options(seal PRIVATE "--keymoat-tags=${tags}")
  set_target_properties(seal PROPERTIES LINK_DEPENDS "${tags}")
endif()
