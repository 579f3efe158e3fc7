# Installs the library, its header, its CMake package and the commands. In a wheel the prefix is
# the Python package, so that C++ programs can use that copy too.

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

set_target_properties(wick PROPERTIES INSTALL_RPATH ${library_path})
target_compile_features(wick INTERFACE cxx_std_20)
install(TARGETS wick EXPORT wick-targets LIBRARY DESTINATION ${library_folder}
        INCLUDES DESTINATION include)
install(TARGETS wick-opt RUNTIME DESTINATION ${command_folder})
if(TARGET wick-pjrt)
  install(TARGETS wick-pjrt RUNTIME DESTINATION ${command_folder})
endif()
install(DIRECTORY include/wick DESTINATION include)

# Python reads this before it loads the library, which fails obscurely under another PyTorch.
file(CONFIGURE OUTPUT torch-release.txt CONTENT "${torch_release}\n")
install(FILES ${CMAKE_BINARY_DIR}/torch-release.txt DESTINATION ${library_folder})

configure_file(cmake/wick-config.cmake.in wick-config.cmake @ONLY)
write_basic_package_version_file(wick-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT wick-targets NAMESPACE wick:: DESTINATION ${package_folder})
install(FILES ${CMAKE_BINARY_DIR}/wick-config.cmake ${CMAKE_BINARY_DIR}/wick-config-version.cmake
        DESTINATION ${package_folder})
