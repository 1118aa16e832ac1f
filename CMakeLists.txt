cmake_minimum_required(VERSION 3.25)
project(xplainer VERSION 0.1.0 LANGUAGES C CXX)

option(XPLAINER_TESTS "Build the C++ tests" OFF)
option(XPLAINER_SANITIZE "Build with ASan and UBSan, and build the fuzzers (needs Clang)" OFF)
option(XPLAINER_RACES "Build with ThreadSanitizer, and build the search for data races" OFF)
option(XPLAINER_PYTHON "Build the Python module, as pip does" OFF)
set(XPLAINER_BUILT "$ENV{XPLAINER_BUILT}" CACHE PATH "A finished build to take all but that module from")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Otherwise CMake pads run paths with empty entries, which load libraries from the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

if(XPLAINER_SANITIZE)
  add_compile_options(-gline-tables-only -fsanitize=address,undefined
                      -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -DXPLAINER_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
endif()

if(XPLAINER_RACES)
  add_compile_options(-fsanitize=thread -DXPLAINER_RACES)
  add_link_options(-fsanitize=thread)
  enable_testing()
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

if(XPLAINER_BUILT)
  include("${XPLAINER_BUILT}/xplainerBuiltTargets.cmake")
else()
  add_subdirectory(proto)
  # A layer uses only those before it. docs/architecture.md gives each one's job.
  foreach(layer IN ITEMS base wire table message hardware hlo stats topology
                         kernels profile import job
                         activity trackers producers steps merge simulation
                         advice analysis diff fleet
                         bench replay export commands cluster rpc run serve cli)
    add_subdirectory(src/${layer})
  endforeach()
  include(cmake/Install.cmake)
endif()

if(XPLAINER_PYTHON)
  add_subdirectory(python)
endif()

if(XPLAINER_TESTS)
  # Only so that clang-tidy sees it; the tests build it against the installed package.
  add_executable(rewrite EXCLUDE_FROM_ALL examples/rewrite/rewrite.cc)
  target_link_libraries(rewrite PRIVATE xplainer_commands xplainer_proto)
endif()
