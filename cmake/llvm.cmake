# Defines wick_llvm. LLVM's own CMake package is not used: Debian's needs packages that its
# llvm-dev does not install, and wick calls only the C API.

file(GLOB llvm_folders /usr/lib/llvm-*/bin)
list(SORT llvm_folders COMPARE NATURAL ORDER DESCENDING)
# A folder without headers belongs to a tool, such as clang-tidy, that came without llvm-dev.
foreach(folder IN LISTS llvm_folders)
  if(EXISTS ${folder}/../include/llvm-c/Core.h)
    list(APPEND llvm_hints ${folder})
  endif()
endforeach()
find_program(LLVM_CONFIG llvm-config HINTS ${llvm_hints} DOC "The llvm-config of LLVM 14 or newer")
if(NOT LLVM_CONFIG)
  message(FATAL_ERROR "wick needs LLVM 14 or newer: install llvm-dev, or set LLVM_CONFIG")
endif()

function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 14)
  message(FATAL_ERROR "wick needs LLVM 14 or newer, but ${LLVM_CONFIG} is ${llvm_version}")
endif()
ask_llvm(llvm_headers --includedir)
if(WICK_STATIC_LLVM)
  ask_llvm(llvm_folder --libdir)
  if(NOT EXISTS ${llvm_folder}/libLLVMCore.a)
    message(FATAL_ERROR "${llvm_folder} has no static libraries of LLVM. Install them, or link to "
                        "the shared one with `pip install -C cmake.define.WICK_STATIC_LLVM=OFF`.")
  endif()
  ask_llvm(llvm_libraries --link-static --libfiles --system-libs orcjit x86 aarch64)
else()
  ask_llvm(llvm_libraries --link-shared --libfiles)
endif()
separate_arguments(llvm_libraries UNIX_COMMAND "${llvm_libraries}")

# Debian's llvm-dev does not bring these, and the linker would say so only after the whole build.
function(require_for_llvm library package)
  if(-l${library} IN_LIST llvm_libraries)
    find_library(WICK_LIBRARY_${library} ${library})
    if(NOT WICK_LIBRARY_${library})
      message(FATAL_ERROR "Linking LLVM statically needs lib${library}: install ${package}")
    endif()
  endif()
endfunction()
require_for_llvm(z zlib1g-dev)
require_for_llvm(zstd libzstd-dev)

add_library(wick_llvm INTERFACE)
target_include_directories(wick_llvm SYSTEM INTERFACE ${llvm_headers})
target_link_libraries(wick_llvm INTERFACE ${llvm_libraries})
# LLVM lists system libraries, such as Z3, that its code generator never calls.
target_link_options(wick_llvm INTERFACE LINKER:--as-needed)
if(WICK_STATIC_LLVM)
  # Triton and Numba load their own LLVM, which must neither see this one nor stand in for it.
  target_link_options(wick_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
endif()
