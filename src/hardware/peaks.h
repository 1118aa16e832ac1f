#pragma once

#include <optional>
#include <string>
#include <string_view>

// What accelerators can do at best. docs/costs.md has the tables and their sources.
namespace xplainer::hardware {

// A device as a profile describes it. Empty text and 0 are unknown; a name alone is enough.
struct Chip {
  std::string name;    // "NVIDIA H100 80GB HBM3", "AMD Instinct MI300X" or "TPU v6 Lite".
  std::string vendor;  // "Nvidia" or "AMD".
  int version = 0;     // Ten times the major compute capability, plus the minor.
  double cores = 0;
  double clock_hz = 0;
  double memory_bytes_per_second = 0;
  double memory_bytes = 0;
};

// Dense FLOP/s in this type, which is named as in XLA: "bf16", "f8e4m3fn" or "s8". "f32" is full
// precision. "tf32" is a product of f32 matrices that the chip may round, where it can.
std::optional<double> PeakFlops(const Chip& chip, std::string_view math_type);

// The 16-bit type in which its products are several times as fast as in f32: "bf16", else "f16".
// Empty if it has none, or if neither its board nor its architecture is known.
std::string_view FastProductType(const Chip& chip);

// The bandwidth of main memory.
std::optional<double> PeakBytesPerSecond(const Chip& chip);

// The board's short name, such as "H100 PCIe", or empty if it is not in the table.
std::string_view BoardName(const Chip& chip);

// As a topology names it: "sm90" or "gfx94". Empty if unknown, and for TPUs.
std::string Generation(const Chip& chip);

bool IsTpu(const Chip& chip);

}  // namespace xplainer::hardware
