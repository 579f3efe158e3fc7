cmake_minimum_required(VERSION 3.22)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version ${version})
project(wick VERSION ${version} LANGUAGES CXX)

option(WICK_BUILD_TESTS "Build the tests of the core" OFF)
option(WICK_BUILD_COMPILER "Build the compiler; the runtime alone needs no LLVM and no PyTorch" ON)
option(WICK_BUILD_DEVICE "Build the PyTorch device; the core alone needs no PyTorch" ON)
option(WICK_BUILD_XLA "Build the accelerator back end, if PJRT's header is installed" ON)
option(WICK_STATIC_LLVM "Put LLVM inside the library, which then takes longer to link" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The hot loops are generated, so -O3 would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

include(cmake/runtime.cmake)

if(WICK_BUILD_TESTS)
  find_package(GTest REQUIRED)
  # It links every object of the runtime, and so shows that they need nothing else of wick's.
  file(GLOB runtime_test_sources CONFIGURE_DEPENDS tests/runtime/*.cpp)
  add_executable(wick_runtime_tests ${runtime_test_sources})
  target_compile_definitions(wick_runtime_tests
                             PRIVATE WICK_STORED_FOLDER="${PROJECT_SOURCE_DIR}/tests/stored")
  target_link_libraries(wick_runtime_tests PRIVATE -Wl,--whole-archive wick_runtime
                        -Wl,--no-whole-archive GTest::gmock GTest::gtest_main)
endif()
if(WICK_BUILD_XLA)
  include(cmake/pjrt.cmake)
endif()
if(NOT WICK_BUILD_COMPILER)
  set(WICK_BUILD_DEVICE OFF)
  include(cmake/install.cmake)
  return()
endif()

include(cmake/llvm.cmake)
include(cmake/page.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "^src/(loader|lower/aten|opt/command|runtime|torch|xla)/")
add_library(wick_core STATIC ${core_sources})
target_link_libraries(wick_core PUBLIC wick_runtime PRIVATE wick_llvm)
# The disk cache tells builds apart by this hash.
target_link_options(wick_core INTERFACE LINKER:--build-id=sha1)

if(TARGET wick_pjrt)
  file(GLOB xla_sources CONFIGURE_DEPENDS src/xla/*.cpp src/xla/hlo/*.cpp src/xla/passes/*.cpp)
  list(FILTER xla_sources EXCLUDE REGEX "/absent.cpp$")
  add_library(wick_xla STATIC ${xla_sources})
  target_link_libraries(wick_xla PUBLIC wick_core PRIVATE wick_pjrt)
else()
  add_library(wick_xla STATIC src/xla/absent.cpp src/xla/plugins.cpp)
  target_link_libraries(wick_xla PUBLIC wick_core)
endif()

add_executable(wick-opt src/opt/command/main.cpp)
target_link_libraries(wick-opt PRIVATE wick_core)

if(WICK_BUILD_DEVICE)
  include(cmake/device.cmake)
  include(cmake/install.cmake)
endif()

if(WICK_BUILD_TESTS)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/core/*.cpp)
  add_executable(wick_core_tests ${test_sources})
  target_compile_options(wick_core_tests PRIVATE -O1)
  target_link_libraries(wick_core_tests PRIVATE wick_xla wick_npy GTest::gmock GTest::gtest_main)

  # What threads share is compiled again for it, and the core lends the rest. No sanitizer can join
  # this one, so it is not in `all`.
  file(GLOB thread_sources CONFIGURE_DEPENDS tests/threads/*.cpp src/device/*.cpp src/trace/*.cpp
       src/cpu/backend.cpp src/cpu/plan/kernel_cache.cpp src/cpu/plan/planner.cpp)
  add_executable(wick_thread_tests EXCLUDE_FROM_ALL ${thread_sources} ${runtime_sources})
  target_compile_options(wick_thread_tests PRIVATE -fsanitize=thread -O1 -g1)
  target_link_options(wick_thread_tests PRIVATE -fsanitize=thread)
  target_link_libraries(wick_thread_tests PRIVATE wick_core GTest::gtest_main)

  # These are built in other ways. They are here so that clang-tidy knows their flags.
  add_library(wick_fuzzer OBJECT EXCLUDE_FROM_ALL tests/libfuzzer/opt_fuzzer.cpp
                                                  tests/libfuzzer/loader_fuzzer.cpp)
  target_link_libraries(wick_fuzzer PRIVATE wick_core)
  add_library(wick_without_xla OBJECT EXCLUDE_FROM_ALL src/xla/absent.cpp)
  target_link_libraries(wick_without_xla PRIVATE wick_core)
  if(WICK_BUILD_DEVICE)
    add_library(wick_example OBJECT EXCLUDE_FROM_ALL examples/cpp/train.cpp)
    target_include_directories(wick_example SYSTEM PRIVATE include ${torch_root}/include)
  endif()
endif()
