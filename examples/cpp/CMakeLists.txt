cmake_minimum_required(VERSION 3.18)
project(example CXX)

find_package(openreg REQUIRED)

add_library(example SHARED ops.cpp)
target_link_libraries(example PRIVATE openreg::openreg)
