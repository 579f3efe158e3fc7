#include "export/linker.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "loader/machine_code.h"
#include "support/error.h"

namespace wick::exporting {
namespace {

// An import is reached through a jump to the address in the eight bytes after it.
constexpr uint64_t kX86Jump = 0xcccc0000000225ff;  // jmp *2(%rip)
constexpr uint64_t kArmJump = 0xd61f020058000050;  // ldr x16, #8; br x16
constexpr int kPageBits = 12;

class Linker {
 public:
  Linker(std::string_view object, bool is_arm, format::CodeT& code)
      : object_(object), is_arm_(is_arm), code_(code) {
    const auto header = read<Elf64_Ehdr>(0);
    for (int i = 0; i < header.e_shnum; ++i)
      sections_.push_back(read<Elf64_Shdr>(header.e_shoff + i * sizeof(Elf64_Shdr)));
  }

  void link() {
    // Nothing unwinds through a kernel, so the tables for that stay behind.
    for (const Elf64_Shdr& section : sections_) {
      const bool is_needed =
          (section.sh_flags & SHF_ALLOC) != 0 && section.sh_size > 0 &&
          name_in(read<Elf64_Ehdr>(0).e_shstrndx, section.sh_name) != ".eh_frame";
      if (is_needed && (section.sh_flags & SHF_WRITE) != 0) fail("a kernel has variables");
      places_.push_back(
          is_needed ? append(&object_[section.sh_offset], section.sh_size, section.sh_addralign)
                    : -1);
    }
    const Elf64_Shdr& table = *std::ranges::find(sections_, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    const std::vector symbols = entries_of<Elf64_Sym>(table);
    for (const Elf64_Sym& symbol : symbols) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
        code_.kernels.push_back(places_[symbol.st_shndx] + symbol.st_value);
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || places_[section.sh_info] < 0) continue;
      for (const auto& [offset, info, addend] : entries_of<Elf64_Rela>(section)) {
        const Elf64_Sym& symbol = symbols[ELF64_R_SYM(info)];
        const int64_t target =
            symbol.st_shndx == SHN_UNDEF
                ? jump_to(name_in(table.sh_link, symbol.st_name))
                : places_[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value);
        relocate(ELF64_R_TYPE(info), places_[section.sh_info] + static_cast<int64_t>(offset),
                 target + addend);
      }
    }
  }

 private:
  template <typename Item>
  Item read(uint64_t offset) const {
    Item item;
    std::memcpy(&item, &object_[offset], sizeof item);
    return item;
  }

  template <typename Item>
  std::vector<Item> entries_of(const Elf64_Shdr& section) const {
    std::vector<Item> items;
    for (uint64_t at = 0; at < section.sh_size; at += sizeof(Item))
      items.push_back(read<Item>(section.sh_offset + at));
    return items;
  }

  std::string_view name_in(uint32_t strings, uint32_t offset) const {
    return &object_[sections_[strings].sh_offset + offset];
  }

  int64_t append(const void* data, size_t bytes, size_t alignment) {
    const size_t place = round_up(code_.text.size(), std::max<size_t>(alignment, 1));
    code_.text.resize(place + bytes);
    std::memcpy(&code_.text[place], data, bytes);
    return static_cast<int64_t>(place);
  }

  int64_t jump_to(std::string_view function) {
    for (const auto& import : code_.imports) {
      if (import->name == function) return import->offset - sizeof(uint64_t);
    }
    if (loader::find_import(function) == nullptr)
      fail("a kernel calls ", function, ", which the runtime does not offer");
    const std::array<uint64_t, 2> jump = {is_arm_ ? kArmJump : kX86Jump, 0};
    const int64_t place = append(jump.data(), sizeof jump, sizeof jump);
    format::ImportT& import = *code_.imports.emplace_back(std::make_unique<format::ImportT>());
    import.name = function;
    import.offset = place + sizeof(uint64_t);
    return place;
  }

  /// Writes the low bits of the value into the word at that place, from its bit `first` on.
  void patch(int64_t place, int64_t value, int first, int bits) {
    const auto mask = static_cast<uint32_t>(((uint64_t{1} << bits) - 1) << first);
    uint32_t word = 0;
    std::memcpy(&word, &code_.text[place], sizeof word);
    word = (word & ~mask) | (static_cast<uint32_t>(value << first) & mask);
    std::memcpy(&code_.text[place], &word, sizeof word);
  }

  void relocate(uint32_t type, int64_t place, int64_t target) {
    const auto within_page = [&](int scale) {
      patch(place, (target & ((1 << kPageBits) - 1)) >> scale, 10, kPageBits);
    };
    switch (type) {
      case R_X86_64_PC32:
      case R_X86_64_PLT32:
      case R_AARCH64_PREL32:
        return patch(place, target - place, 0, 32);
      case R_AARCH64_CALL26:
      case R_AARCH64_JUMP26:
        return patch(place, (target - place) >> 2, 0, 26);
      case R_AARCH64_ADR_PREL_PG_HI21: {
        const int64_t pages = (target >> kPageBits) - (place >> kPageBits);
        patch(place, pages, 29, 2);
        return patch(place, pages >> 2, 5, 19);
      }
      case R_AARCH64_ADD_ABS_LO12_NC:
      case R_AARCH64_LDST8_ABS_LO12_NC:
        return within_page(0);
      case R_AARCH64_LDST16_ABS_LO12_NC:
        return within_page(1);
      case R_AARCH64_LDST32_ABS_LO12_NC:
        return within_page(2);
      case R_AARCH64_LDST64_ABS_LO12_NC:
        return within_page(3);
      case R_AARCH64_LDST128_ABS_LO12_NC:
        return within_page(4);
      default:
        fail("a kernel has a relocation of the unknown type ", type);
    }
  }

  std::string_view object_;
  bool is_arm_;
  format::CodeT& code_;
  std::vector<Elf64_Shdr> sections_;
  Words places_;  // By section: where it lies in the text, or -1.
};

}  // namespace

void link_kernel(std::string_view object, const jit::Processor& processor, format::CodeT& code) {
  Linker(object, processor.architecture == "aarch64", code).link();
}

}  // namespace wick::exporting
