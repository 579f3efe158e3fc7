# Defines libwick.so: the core, the lowerings, and the bridge to the installed PyTorch.

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(OpenMP REQUIRED)

# PyTorch's own CMake package wants a CUDA toolkit if the wheel has CUDA, and importing is slow.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_root}/version.py)
file(STRINGS ${torch_root}/version.py torch_release REGEX "^__version__ = ")
string(REGEX MATCH "[0-9][^+'\"]*" torch_release ${torch_release})

set(generated ${CMAKE_BINARY_DIR}/generated)
file(GLOB tables CONFIGURE_DEPENDS ops/table/*.yaml)
file(GLOB generator CONFIGURE_DEPENDS ops/*.py ops/generator/*.py)
set(generated_sources ${generated}/table.cpp ${generated}/meta.cpp)
foreach(table IN LISTS tables)
  cmake_path(GET table STEM family)
  list(APPEND generated_sources ${generated}/aten/${family}.cpp ${generated}/aten/${family}.h)
endforeach()
add_custom_command(
  OUTPUT ${generated}/stamp
  BYPRODUCTS ${generated_sources}
  COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/ops/generate.py --cpp ${generated}
  COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
  DEPENDS ${tables} ${generator} ${torch_root}/version.py
  COMMENT "Generating operators from ops/table")
# This code runs once, at import or for each new shape, and takes long to optimise.
set_source_files_properties(${generated_sources} PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS src/lower/aten/*.cpp src/torch/*.cpp)
add_library(wick SHARED ${device_sources} ${generated_sources} ${generated}/stamp)
target_include_directories(wick PRIVATE ${generated})
target_include_directories(wick SYSTEM PRIVATE ${torch_root}/include)
target_compile_definitions(wick PRIVATE AT_PER_OPERATOR_HEADERS)
# PyTorch's headers have inline code that must match its release builds, and be as quick.
target_compile_definitions(wick PRIVATE NDEBUG)
# Reading these is a third of the bridge's build. Nothing else may see them.
target_precompile_headers(wick PRIVATE <ATen/core/dispatch/Dispatcher.h> <torch/library.h>)
file(GLOB lowerings src/lower/aten/*.cpp)
set_source_files_properties(${lowerings} ${generated_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Kernels must share PyTorch's thread pool, so its copy of the OpenMP runtime comes first.
file(GLOB openmp_runtime ${torch_root}/lib/libgomp*)
if(NOT openmp_runtime)
  set(openmp_runtime ${OpenMP_CXX_LIBRARIES})
endif()
target_compile_options(wick PRIVATE ${OpenMP_CXX_FLAGS})
target_link_libraries(wick PRIVATE wick_xla ${openmp_runtime} ${torch_root}/lib/libc10.so
                                   ${torch_root}/lib/libtorch_cpu.so)
# A table entry without its lowering must fail the build, not the import.
target_link_options(wick PRIVATE LINKER:--no-undefined)
