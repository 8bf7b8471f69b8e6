cmake_minimum_required(VERSION 3.13)
project(counter C)

find_package(leasefence 0.2 REQUIRED)
add_executable(counter ../autotools/counter.c)
target_link_libraries(counter leasefence::leasefence leasefence::guard)
