// Feeds bytes to the loader, as they are and with their checksum mended.

#include "../runtime/damage.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  const std::string file(reinterpret_cast<const char*>(bytes), size);
  wick::try_as_model(file);
  wick::try_as_model(wick::resealed(file));
  return 0;
}
