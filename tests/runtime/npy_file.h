#pragma once

#include <string>

#include "support/array.h"

namespace argand {

// The bytes of an .npy file with the given header.
inline std::string NpyFile(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\223NUMPY" + std::string{version, 0} + length + header + data;
}

inline std::string NpyHeader(const std::string& descr, const std::string& shape,
                             const std::string& fortran_order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran_order + ", 'shape': " + shape +
         ", }  \n";
}

inline std::string BytesOf(const Array& array) {
  return {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()};
}

}  // namespace argand
