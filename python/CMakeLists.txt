find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "xplainer needs Python's headers. To install them:\n"
                      "  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
# nanobind's own sources do not fit in one translation unit.
set(CMAKE_UNITY_BUILD OFF)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
                    native/allocator.cc native/module.cc native/tables.cc)
# It would take the core's robin-map, which can be too old for it, in place of its own.
target_include_directories(nanobind-static BEFORE PRIVATE "${NB_DIR}/ext/robin_map/include")
xplainer_compile_options(_core)
target_include_directories(_core PRIVATE .)
target_compile_definitions(_core PRIVATE XPLAINER_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE xplainer_cluster ${CMAKE_DL_LIBS})

add_executable(launcher native/launcher.cc)
xplainer_compile_options(launcher)
target_compile_definitions(launcher PRIVATE
  XPLAINER_INTERPRETER="python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")
target_link_options(launcher PRIVATE LINKER:--as-needed)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION xplainer COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:launcher> DESTINATION "${SKBUILD_SCRIPTS_DIR}" RENAME xplainer
          COMPONENT python)
  # As they were built, with a run path that finds the modules beside the command.
  install(PROGRAMS $<TARGET_FILE:xplainer> $<TARGET_FILE:xplainer_grpc> $<TARGET_FILE:xplainer_http>
          DESTINATION xplainer/bin COMPONENT python)
endif()
