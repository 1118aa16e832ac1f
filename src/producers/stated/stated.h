#pragma once

#include "producers/producer.h"

// The planes that any importer makes, in which it states what each event is (import/facts.h).
namespace xplainer::producers::stated {

const Producer& Get();

}  // namespace xplainer::producers::stated
