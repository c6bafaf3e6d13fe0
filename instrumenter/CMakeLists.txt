file(GLOB sources CONFIGURE_DEPENDS abi/*.cpp gates/*.cpp plan/*.cpp relocate/*.cpp)
add_executable(keymoat-instrument Instrument.cpp ${sources})
target_include_directories(keymoat-instrument PRIVATE . ..)
target_link_libraries(keymoat-instrument ir)
target_precompile_headers(keymoat-instrument REUSE_FROM keymoat-extract)

add_library(substitute MODULE link/Substitute.cpp link/Polish.cpp)
target_link_libraries(substitute ir)
