#pragma once

#include <string>
#include <string_view>

namespace xplainer {

// Whether an input is for fsspec to fetch, as s3://bucket/key and zip://a.pb::logs.zip are.
bool IsUrl(std::string_view input);

// `text` without the password and the query of any URL in it, either of which may grant access.
std::string WithoutUrlSecrets(std::string text);

// The same for one whole URL, which may have spaces in it. A path stays as it is.
std::string ShownUrl(std::string_view url);

}  // namespace xplainer
