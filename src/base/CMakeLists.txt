xplainer_layer(base USES fmt::fmt TBB::tbb Threads::Threads ZLIB::ZLIB PkgConfig::libzstd
                         PkgConfig::re2 PkgConfig::libutf8proc tsl::robin_map PkgConfig::libisal)
xplainer_use_rapidjson(xplainer_base)
# So that benchmarks/serial_share.cc can take its place.
set_source_files_properties(parallel.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(XPLAINER_RACES)
  set_source_files_properties(parallel.cc PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(xplainer_base PRIVATE parallel_for_races.cc)
  set_source_files_properties(parallel_for_races.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
