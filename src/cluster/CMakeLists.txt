xplainer_layer(cluster USES xplainer_commands)
# Its templates are slow to optimise, and packing is a small part of a worker's time.
target_compile_options(xplainer_cluster PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(xplainer_cluster SYSTEM PRIVATE "${CEREAL_INCLUDE_DIR}")
