cmake_minimum_required(VERSION 3.22)
project(classify LANGUAGES C)

find_package(wick 0.1 REQUIRED COMPONENTS runtime)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE wick::runtime m)
