# Defines wick_pjrt and wick-pjrt, which need neither PyTorch nor LLVM, if PJRT's header is there.
# PyPI's xla-cpu-pjrt has it, but only for x86-64.

find_package(Python COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path[1:], sep=';', end='')"
                OUTPUT_VARIABLE package_folders)
find_path(PJRT_HEADERS pjrt_c_api.h HINTS ${package_folders}
          PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include DOC "The folder of pjrt_c_api.h")
if(NOT PJRT_HEADERS)
  message(STATUS "wick: building without accelerators, as xla-cpu-pjrt is not installed")
  return()
endif()

file(GLOB pjrt_sources CONFIGURE_DEPENDS src/xla/pjrt/*.cpp)
add_library(wick_pjrt STATIC ${pjrt_sources})
target_include_directories(wick_pjrt SYSTEM PUBLIC ${PJRT_HEADERS})
target_link_libraries(wick_pjrt PUBLIC wick_runtime ${CMAKE_DL_LIBS})

add_executable(wick-pjrt src/xla/command/main.cpp)
target_link_libraries(wick-pjrt PRIVATE wick_pjrt)
