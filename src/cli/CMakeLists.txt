xplainer_layer(cli EXECUTABLE_ONLY USES xplainer_commands xplainer_rpc xplainer_run xplainer_serve CLI11::CLI11)
target_compile_definitions(xplainer_cli PRIVATE XPLAINER_VERSION="${PROJECT_VERSION}")
# Parsing a few arguments gains nothing from more, and CLI11 is slow to optimise.
target_compile_options(xplainer_cli PRIVATE -O1)
target_include_directories(xplainer_cli SYSTEM PRIVATE "${TOML_INCLUDE_DIR}")

add_executable(xplainer main.cc)
xplainer_compile_options(xplainer)
target_link_libraries(xplainer PRIVATE xplainer_cli)
set_target_properties(xplainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                                          STATIC_PROTOBUF ON)
target_link_options(xplainer PRIVATE LINKER:--as-needed $<$<CONFIG:Release>:LINKER:--gc-sections>)

add_executable(serial_share EXCLUDE_FROM_ALL main.cc "${PROJECT_SOURCE_DIR}/benchmarks/serial_share.cc")
xplainer_compile_options(serial_share)
target_link_libraries(serial_share PRIVATE xplainer_cli)
set_target_properties(serial_share PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# The gRPC and HTTP modules are opened by name, through the run path.
add_dependencies(xplainer xplainer_grpc xplainer_http)
file(RELATIVE_PATH module_dir "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/xplainer")
set_property(TARGET xplainer APPEND PROPERTY INSTALL_RPATH "$ORIGIN" "$ORIGIN/${module_dir}")
