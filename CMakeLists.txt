cmake_minimum_required(VERSION 3.22)
project(wick LANGUAGES CXX)

option(WICK_BUILD_TESTS "Build the tests of the core" OFF)
option(WICK_BUILD_DEVICE "Build the PyTorch device; the core alone needs no PyTorch" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The hot loops are generated, so -O3 would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

include(cmake/llvm.cmake)
include(cmake/page.cmake)

set(core_folders support ir lower passes schedule loops kernels kernels/math jit runtime trace
                 diagnostics dump opt)
list(TRANSFORM core_folders REPLACE ".+" "src/\\0/*.cpp")
file(GLOB core_sources CONFIGURE_DEPENDS ${core_folders})
add_library(wick_core STATIC ${core_sources})
target_include_directories(wick_core PUBLIC src)
target_link_libraries(wick_core PRIVATE wick_llvm)
# The disk cache tells builds apart by this hash.
target_link_options(wick_core INTERFACE LINKER:--build-id=sha1)

add_executable(wick-opt src/opt/command/main.cpp)
target_link_libraries(wick-opt PRIVATE wick_core)
# The passes need no LLVM.
target_link_options(wick-opt PRIVATE LINKER:--as-needed)

if(WICK_BUILD_DEVICE)
  include(cmake/device.cmake)
endif()

if(WICK_BUILD_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/core/*.cpp)
  add_executable(wick_core_tests ${test_sources})
  target_compile_options(wick_core_tests PRIVATE -O1)
  target_link_libraries(wick_core_tests PRIVATE wick_core GTest::gmock GTest::gtest_main)
endif()
