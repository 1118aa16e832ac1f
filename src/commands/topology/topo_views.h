#pragma once

#include "table/page.h"
#include "xplainer/report.h"

namespace xplainer::topo {

void ShowDescription(const Report& report, Page& page);
// For `topo ring` and `topo pick`.
void ShowChoice(const Report& report, Page& page);
void ShowMesh(const Report& report, Page& page);
void ShowDifferences(const Report& report, Page& page);
void ShowProblems(const Report& report, Page& page);

}  // namespace xplainer::topo
