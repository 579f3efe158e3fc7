#include <iostream>

#include "opt/opt.h"

int main(int count, char** arguments) {
  std::ios::sync_with_stdio(false);
  return wick::run_opt({arguments + 1, arguments + count}, std::cin, std::cout, std::cerr);
}
