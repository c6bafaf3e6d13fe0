add_executable(keymoat-instrument Instrument.cpp Calls.cpp Dispatch.cpp Entries.cpp Exits.cpp
                                  Gates.cpp Globals.cpp Labels.cpp Locals.cpp Outline.cpp Plan.cpp
                                  Replicate.cpp Runtime.cpp Stubs.cpp Unwinding.cpp)
target_link_libraries(keymoat-instrument ir)

add_library(substitute MODULE Substitute.cpp Polish.cpp)
target_link_libraries(substitute ir)
