# Defines libwick_runtime, static and shared, and wick-run. They need neither PyTorch nor LLVM.

# The runtime uses only the headers of FlatBuffers and xxHash.
find_program(FLATC flatc DOC "FlatBuffers' compiler")
if(NOT FLATC)
  message(FATAL_ERROR "wick needs FlatBuffers and xxHash: install flatbuffers-compiler, "
                      "libflatbuffers-dev and libxxhash-dev")
endif()
set(format_folder ${CMAKE_BINARY_DIR}/format)
add_custom_command(
  OUTPUT ${format_folder}/loader/format_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api --gen-mutable -o ${format_folder}/loader
          ${PROJECT_SOURCE_DIR}/src/loader/format.fbs
  DEPENDS src/loader/format.fbs)

file(GLOB runtime_sources CONFIGURE_DEPENDS src/runtime/*.cpp)
file(GLOB loader_sources CONFIGURE_DEPENDS src/loader/*.cpp)
add_library(wick_runtime_objects OBJECT ${runtime_sources} ${loader_sources}
            ${format_folder}/loader/format_generated.h)
target_include_directories(wick_runtime_objects PUBLIC src include)
target_include_directories(wick_runtime_objects SYSTEM PUBLIC ${format_folder})

add_library(wick_runtime STATIC $<TARGET_OBJECTS:wick_runtime_objects>)
add_library(wick_runtime_shared SHARED $<TARGET_OBJECTS:wick_runtime_objects>)
set_target_properties(wick_runtime_shared PROPERTIES OUTPUT_NAME wick_runtime EXPORT_NAME runtime)
set_target_properties(wick_runtime PROPERTIES EXPORT_NAME runtime_static)
target_link_libraries(wick_runtime PUBLIC $<BUILD_INTERFACE:wick_runtime_objects>
                      INTERFACE $<INSTALL_INTERFACE:stdc++> $<INSTALL_INTERFACE:m>
                                $<INSTALL_INTERFACE:pthread>)
target_include_directories(wick_runtime_shared
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(wick_runtime_shared PRIVATE LINKER:--no-undefined)

add_library(wick_npy STATIC src/loader/command/npy.cpp)
target_link_libraries(wick_npy PUBLIC wick_runtime)
add_executable(wick-run src/loader/command/main.cpp)
target_link_libraries(wick-run PRIVATE wick_npy)
