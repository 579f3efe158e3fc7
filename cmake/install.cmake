# Installs the libraries, their headers, their packages and the commands. In a wheel the prefix is
# the Python package, so that C and C++ programs can use that copy too.

include(CMakePackageConfigHelpers)

if(SKBUILD)
  set(library_folder .)
  set(command_folder ${SKBUILD_SCRIPTS_DIR})
  set(library_path $ORIGIN/../torch/lib)
else()
  set(library_folder lib)
  set(command_folder bin)
  set(library_path ${torch_root}/lib)
endif()
set(package_folder share/cmake/wick)

install(TARGETS wick_runtime wick_runtime_shared EXPORT wick-runtime-targets
        DESTINATION ${library_folder} INCLUDES DESTINATION include)
install(TARGETS wick-run RUNTIME DESTINATION ${command_folder})
install(FILES include/wick/runtime.h DESTINATION include/wick)
install(EXPORT wick-runtime-targets NAMESPACE wick:: DESTINATION ${package_folder})
configure_file(cmake/wick-runtime.pc.in wick-runtime.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/wick-runtime.pc DESTINATION share/pkgconfig)

configure_file(cmake/wick-config.cmake.in wick-config.cmake @ONLY)
write_basic_package_version_file(wick-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_BINARY_DIR}/wick-config.cmake ${CMAKE_BINARY_DIR}/wick-config-version.cmake
        DESTINATION ${package_folder})
if(NOT WICK_BUILD_DEVICE)
  return()
endif()

set_target_properties(wick PROPERTIES INSTALL_RPATH ${library_path})
target_compile_features(wick INTERFACE cxx_std_20)
install(TARGETS wick EXPORT wick-targets LIBRARY DESTINATION ${library_folder}
        INCLUDES DESTINATION include)
install(TARGETS wick-opt RUNTIME DESTINATION ${command_folder})
if(TARGET wick-pjrt)
  install(TARGETS wick-pjrt RUNTIME DESTINATION ${command_folder})
endif()
install(FILES include/wick/wick.h DESTINATION include/wick)
install(EXPORT wick-targets NAMESPACE wick:: DESTINATION ${package_folder})

# Python reads this before it loads the library, which fails obscurely under another PyTorch.
file(CONFIGURE OUTPUT torch-release.txt CONTENT "${torch_release}\n")
install(FILES ${CMAKE_BINARY_DIR}/torch-release.txt DESTINATION ${library_folder})
