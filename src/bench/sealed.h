#pragma once

#include <string>
#include <string_view>

// What is saved holds a digest in place of text that may be private. The digest still tells two
// texts apart, and leads back to the text wherever that is at hand too.
namespace xplainer::bench {

// Such as "#0123456789". Histories hold these, so the function must never change. Of text that is
// sealed already, it is the digest in it.
std::string DigestOfText(std::string_view text);

// The program and its script, then the digest of all: "python train.py #0123456789". A single word
// is as it was.
std::string SealCommand(std::string_view command);

// Whether either of those made it.
bool IsSealed(std::string_view text);

// Whether text has the marks of a command line, or of a URL with a password or a query.
bool HoldsArguments(std::string_view text);

}  // namespace xplainer::bench
