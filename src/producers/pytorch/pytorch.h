#pragma once

#include "producers/producer.h"

// What PyTorch's names add to the roles that the importer states.
namespace xplainer::producers::pytorch {

const Producer& Get();

}  // namespace xplainer::producers::pytorch
