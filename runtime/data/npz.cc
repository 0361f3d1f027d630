// The offsets are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include "runtime/data/npz.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <climits>

#include "absl/cleanup/cleanup.h"

#include "runtime/cpu/host.h"
#include "runtime/data/npy.h"
#include "support/parse_file.h"

namespace argand {
namespace {

// A part of the archive that begins with a signature. `size` leaves out what varies in length.
struct RecordKind {
  std::string_view signature;
  size_t size;
};
constexpr RecordKind kLocalHeader = {kZipMagic, 30}, kDirectoryEntry = {"PK\1\2", 46},
                     kEnd = {"PK\5\6", 22}, kEnd64 = {"PK\6\6", 56}, kEnd64Locator = {"PK\6\7", 20};

constexpr uint64_t kStored = 0, kDeflated = 8;
// At best, two bits stand for 258 bytes.
constexpr uint64_t kMaxDeflateRatio = 1032;

struct Member {
  std::string_view name;
  bool encrypted;
  uint64_t method, checksum, size, stored_size, offset;
};

absl::Status Corrupt(const char* what) { return Damaged("the zip archive is corrupt: ", what); }

uint64_t Field(std::string_view record, size_t offset, size_t bytes) {
  return LittleEndian(record.substr(offset, bytes));
}

// The archive from `offset` on, if such a record begins there.
absl::StatusOr<std::string_view> RecordAt(std::string_view archive, uint64_t offset,
                                          RecordKind kind) {
  const std::string_view rest = archive.substr(std::min<uint64_t>(offset, archive.size()));
  if (rest.size() >= kind.size && rest.starts_with(kind.signature)) return rest;
  return Corrupt("a record is not where it should be");
}

// The directory's entries. The archive's last record locates them, and only a comment follows it.
absl::StatusOr<std::string_view> FindDirectory(std::string_view archive) {
  for (size_t comment = 0; comment <= 0xffff && kEnd.size + comment <= archive.size(); ++comment) {
    const size_t position = archive.size() - comment - kEnd.size;
    const std::string_view end = archive.substr(position);
    if (!end.starts_with(kEnd.signature) || Field(end, 20, 2) != comment) continue;
    uint64_t size = Field(end, 12, 4), offset = Field(end, 16, 4);
    if (const auto locator = RecordAt(archive, position - kEnd64Locator.size, kEnd64Locator);
        locator.ok()) {
      ARGAND_ASSIGN_OR_RETURN(const auto end64, RecordAt(archive, Field(*locator, 8, 8), kEnd64));
      size = Field(end64, 40, 8);
      offset = Field(end64, 48, 8);
    }
    if (offset > position || size > position - offset) return Corrupt("its directory lies outside");
    return archive.substr(offset, size);
  }
  return Damaged("the file is truncated: the zip archive has no directory at its end");
}

// A number that does not fit its 32 bits is all ones there, and follows among the extra fields.
absl::Status ReadZip64Fields(std::string_view extra, Member& member) {
  constexpr uint64_t kZip64Tag = 1;
  while (extra.size() >= 4 && Field(extra, 0, 2) != kZip64Tag) {
    extra.remove_prefix(std::min<size_t>(4 + Field(extra, 2, 2), extra.size()));
  }
  std::string_view numbers = extra.size() >= 4 ? extra.substr(4, Field(extra, 2, 2)) : "";
  for (uint64_t* number : {&member.size, &member.stored_size, &member.offset}) {
    if (*number != UINT32_MAX) continue;
    if (numbers.size() < 8) return Corrupt("a member lacks its zip64 sizes");
    *number = Field(numbers, 0, 8);
    numbers.remove_prefix(8);
  }
  return absl::OkStatus();
}

// Takes the first entry off `directory`.
absl::StatusOr<Member> TakeMember(std::string_view& directory) {
  ARGAND_ASSIGN_OR_RETURN(const std::string_view entry, RecordAt(directory, 0, kDirectoryEntry));
  const size_t name = Field(entry, 28, 2), extra = Field(entry, 30, 2);
  const size_t length = kDirectoryEntry.size + name + extra + Field(entry, 32, 2);
  if (length > entry.size()) return Corrupt("its directory ends within an entry");
  Member member{.name = entry.substr(kDirectoryEntry.size, name),
                .encrypted = (Field(entry, 8, 2) & 1) != 0,
                .method = Field(entry, 10, 2),
                .checksum = Field(entry, 16, 4),
                .size = Field(entry, 24, 4),
                .stored_size = Field(entry, 20, 4),
                .offset = Field(entry, 42, 4)};
  ARGAND_RETURN_IF_ERROR(ReadZip64Fields(entry.substr(kDirectoryEntry.size + name, extra), member));
  directory.remove_prefix(length);
  return member;
}

absl::StatusOr<std::string> Inflate(std::string_view deflated, uint64_t size) {
  if (size / kMaxDeflateRatio > deflated.size()) return Corrupt("the member's size is impossible");
  // The member and its array exist together.
  static const uint64_t most_bytes = cpu::UsableMemoryBytes() / 2;
  z_stream stream{};
  if (size > most_bytes || inflateInit2(&stream, -MAX_WBITS) != Z_OK) {
    return absl::ResourceExhaustedError(absl::StrCat("its ", size, " bytes do not fit in memory"));
  }
  const absl::Cleanup closer = [&] { inflateEnd(&stream); };
  std::string bytes(size, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(deflated.data());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  int result = Z_OK;
  while (result == Z_OK) {
    // zlib takes under 4 GiB at a time.
    stream.avail_in = std::min<uint64_t>(deflated.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT_MAX);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  if (result == Z_STREAM_END && stream.total_out == size) return bytes;
  return Corrupt("the member does not inflate");
}

absl::Status CheckChecksum(std::string_view bytes, const Member& member) {
  const uint64_t sum = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return sum == member.checksum ? absl::OkStatus() : Corrupt("the member's checksum is wrong");
}

absl::StatusOr<RawTensor> ReadMember(std::string_view archive, const Member& member) {
  if (member.encrypted) return InvalidArgument("it is encrypted");
  if (member.method != kStored && member.method != kDeflated) {
    return InvalidArgument("it is compressed by zip's method ", member.method,
                           ", but Argand reads only deflate, as numpy.savez_compressed writes");
  }
  ARGAND_ASSIGN_OR_RETURN(const auto local, RecordAt(archive, member.offset, kLocalHeader));
  const size_t start = kLocalHeader.size + Field(local, 26, 2) + Field(local, 28, 2);
  if (start + member.stored_size > local.size()) return Corrupt("the member lies outside");
  const std::string_view stored = local.substr(start, member.stored_size);
  if (member.method == kStored) {
    ARGAND_RETURN_IF_ERROR(CheckChecksum(stored, member));
    return ParseRawNpy(stored);
  }
  ARGAND_ASSIGN_OR_RETURN(std::string inflated, Inflate(stored, member.size));
  ARGAND_RETURN_IF_ERROR(CheckChecksum(inflated, member));
  return AdoptRawNpy(std::move(inflated));
}

// Its first member tells, so a large one need not be read.
bool IsFromTorchSave(std::string_view archive) {
  const auto first = RecordAt(archive, 0, kLocalHeader);
  return first.ok() &&
         first->substr(kLocalHeader.size, Field(*first, 26, 2)).ends_with("/data.pkl");
}

}  // namespace

bool IsZip(std::string_view bytes) {
  return bytes.starts_with(kLocalHeader.signature) || bytes.starts_with(kEnd.signature);
}

absl::StatusOr<TensorIndex> IndexNpz(std::string_view bytes) {
  if (IsFromTorchSave(bytes)) {
    return InvalidArgument(
        "this is not a safetensors or .npz file, but a zip archive that torch.save wrote");
  }
  ARGAND_ASSIGN_OR_RETURN(std::string_view directory, FindDirectory(bytes));
  TensorIndex index;
  for (uint64_t room = bytes.size(); !directory.empty();) {
    ARGAND_ASSIGN_OR_RETURN(const Member member, TakeMember(directory));
    // Members that shared their bytes could make a small file any amount of work.
    if (member.stored_size > room) return Corrupt("its members are larger than the file");
    room -= member.stored_size;
    // Of two members with one name the last counts, as in NumPy.
    if (const std::optional<std::string> name = NpyTensorName(member.name)) {
      index.tensors[*name] = [=] { return ReadMember(bytes, member); };
    }
  }
  return index;
}

}  // namespace argand
