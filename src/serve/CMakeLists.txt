xplainer_layer(serve EXECUTABLE_ONLY USES xplainer_commands ${CMAKE_DL_LIBS})
xplainer_use_rapidjson(xplainer_serve)

# The page. Its packages are installed in the build tree, so the sources stay untouched.
set(web "${PROJECT_SOURCE_DIR}/web")
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS "${web}/src/*")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(
  OUTPUT "${generated}/installed"
  COMMAND "${CMAKE_COMMAND}" -E copy "${web}/package.json" "${web}/package-lock.json" .
  COMMAND "${NPM_EXECUTABLE}" ci --omit=dev --ignore-scripts --no-audit --no-fund --loglevel=error
  COMMAND "${CMAKE_COMMAND}" -E touch installed
  DEPENDS "${web}/package-lock.json"
  WORKING_DIRECTORY "${generated}"
  COMMENT "Installing Preact and esbuild")
add_custom_command(
  OUTPUT "${generated}/page.cc"
  COMMAND "${NODE_EXECUTABLE}" "${web}/bundle.mjs" "${generated}"
  DEPENDS "${generated}/installed" "${web}/bundle.mjs" "${web}/tsconfig.json" ${web_sources}
  COMMENT "Bundling the viewer's page")
target_sources(xplainer_serve PRIVATE "${generated}/page.cc")
set_source_files_properties("${generated}/page.cc" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# cpp-httplib brings OpenSSL and Brotli, which would slow the start of every command. So it is in
# a module that only `view` opens. The executable's run path leads to it.
add_library(xplainer_http MODULE module/main.cc)
xplainer_compile_options(xplainer_http)
target_compile_options(xplainer_http PRIVATE -O1)
target_link_libraries(xplainer_http PRIVATE ${xplainer_httplib} Threads::Threads)
set_target_properties(xplainer_http PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_compile_definitions(xplainer_serve PRIVATE
  XPLAINER_HTTP_MODULE="${CMAKE_SHARED_MODULE_PREFIX}xplainer_http${CMAKE_SHARED_MODULE_SUFFIX}")
install(TARGETS xplainer_http LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/xplainer")

if(XPLAINER_RACES)
  add_executable(races races.cc)
  xplainer_compile_options(races)
  target_compile_definitions(races PRIVATE XPLAINER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(races PRIVATE xplainer_serve xplainer_proto)
  foreach(seed IN ITEMS cpu gpu tpu)
    add_test(NAME races_${seed} COMMAND races ${seed})
  endforeach()
endif()

if(XPLAINER_SANITIZE)
  add_executable(many_ranks many_ranks/main.cc)
  xplainer_compile_options(many_ranks)
  target_compile_definitions(many_ranks PRIVATE XPLAINER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(many_ranks PRIVATE xplainer_serve xplainer_proto)
  add_dependencies(checked_programs many_ranks)
  set(counts 1 129 1024)
  set(forms packed packed plain)
  foreach(ranks form IN ZIP_LISTS counts forms)
    foreach(producer IN ITEMS pytorch xla)
      add_test(NAME ranks_${producer}_${ranks} COMMAND many_ranks ${producer} ${ranks} ${form})
      # The longest start first. Stacks of allocations and frames off the stack would add a quarter.
      set_tests_properties(ranks_${producer}_${ranks} PROPERTIES
        COST ${ranks}
        ENVIRONMENT "ASAN_OPTIONS=malloc_context_size=0:detect_stack_use_after_return=0")
    endforeach()
  endforeach()
endif()
