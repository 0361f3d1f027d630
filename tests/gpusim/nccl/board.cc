#include "tests/gpusim/nccl/board.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim::nccl {

// Starts as zeros, and takes memory only where it is written.
struct Board::Seat {
  struct Slot {
    std::array<char, 128> call;
    std::array<std::byte, kMaxOfferBytes> bytes;
  };

  std::atomic<Presence> presence;
  int size, gpu, process, file;
  std::atomic<int64_t> offers;
  // A rank can be one offer ahead of the slowest reader, and no more.
  std::array<Slot, 2> slots;
  std::atomic<bool> has_connected;
  // Of the collectives that follow the last whole offer.
  std::atomic<int64_t> pieces;
  std::array<std::array<std::byte, kFirstPieceBytes>, 256> first_pieces;
};

namespace {

// A board is a file without a name, so a rank that is killed leaves nothing behind. Other
// processes reach it by this path, which lasts as long as the descriptor.
std::string PathOf(int process, int file) { return absl::StrCat("/proc/", process, "/fd/", file); }

// The boards that this process has made, until it leaves them.
std::map<std::string, int>& MadeHere() {
  static auto& files = *new std::map<std::string, int>;
  return files;
}

std::string PathIn(const ncclUniqueId& id) {
  return {id.internal, strnlen(id.internal, sizeof id.internal)};
}

}  // namespace

ncclUniqueId Board::NewId() {
  const int file = memfd_create("gpusim-nccl", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, kMaxRanks * sizeof(Seat)) != 0) {
    Refuse(ncclSystemError, "cannot make shared memory: ", std::strerror(errno));
  }
  const std::string path = PathOf(getpid(), file);
  MadeHere()[path] = file;
  ncclUniqueId id{};
  path.copy(id.internal, sizeof id.internal);
  return id;
}

Board::Board(const ncclUniqueId& id, int rank, int size, int gpu)
    : id_(id), rank_(rank), size_(size), file_(open(PathIn(id).c_str(), O_RDWR | O_CLOEXEC)) {
  if (file_ < 0) Violate(ncclInvalidArgument, "the id is not from ncclGetUniqueId");
  void* const mapping = mmap(nullptr, kMaxRanks * sizeof(Seat), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_NORESERVE, file_, 0);
  if (mapping == MAP_FAILED) {
    close(file_);
    Refuse(ncclSystemError, "cannot map shared memory");
  }
  seats_ = static_cast<Seat*>(mapping);
  Seat& seat = seats_[rank];
  seat.size = size;
  seat.gpu = gpu;
  seat.process = getpid();
  seat.file = file_;
  seat.presence = Presence::kPresent;
}

Board::~Board() {
  munmap(seats_, kMaxRanks * sizeof(Seat));
  close(file_);
}

bool Board::HaveAllJoined() const {
  return std::none_of(seats_, seats_ + size_,
                      [](const Seat& seat) { return seat.presence == Presence::kAwaited; });
}

void Board::CheckSeats() const {
  for (int rank = 0; rank < size_; ++rank) {
    if (seats_[rank].size != size_) Violate(ncclInvalidUsage, "the ranks disagree on their number");
    for (int earlier = 0; earlier < rank; ++earlier) {
      if (seats_[earlier].gpu != seats_[rank].gpu) continue;
      Violate(ncclInvalidUsage, "ranks ", earlier, " and ", rank, " share GPU ", seats_[rank].gpu);
    }
  }
}

Board::Presence Board::PresenceOf(int rank) const {
  const Seat& seat = seats_[rank];
  // A rank says that it leaves before it closes the file, so the file is looked at first.
  const bool is_open = access(PathOf(seat.process, seat.file).c_str(), F_OK) == 0;
  const Presence said = seat.presence;
  return said == Presence::kPresent && !is_open ? Presence::kDied : said;
}

void Board::Leave(Presence how) {
  seats_[rank_].presence = how;
  if (const auto made = MadeHere().extract(PathIn(id_))) close(made.mapped());
}

void Board::Connect() { seats_[rank_].has_connected = true; }

bool Board::HaveAllConnected() const {
  return std::all_of(seats_, seats_ + size_,
                     [](const Seat& seat) { return seat.has_connected.load(); });
}

int64_t Board::offers() const { return seats_[rank_].offers; }

void Board::Offer(const std::string& call, std::span<const std::byte> bytes) {
  Seat::Slot& slot = seats_[rank_].slots[(offers() + 1) % 2];
  slot.call = {};
  call.copy(slot.call.data(), slot.call.size() - 1);
  std::ranges::copy(bytes, slot.bytes.begin());
  ++seats_[rank_].offers;
}

bool Board::HaveAllOffered() const {
  return std::all_of(seats_, seats_ + size_,
                     [&](const Seat& seat) { return seat.offers >= offers(); });
}

void Board::OfferFirstPiece(std::span<const std::byte> bytes) {
  Seat& seat = seats_[rank_];
  if (seat.pieces == std::ssize(seat.first_pieces)) return;
  std::ranges::copy(bytes.first(std::min(bytes.size(), kFirstPieceBytes)),
                    seat.first_pieces[seat.pieces].begin());
  ++seat.pieces;
}

bool Board::HaveAllOfferedAPiece() const {
  return std::all_of(seats_, seats_ + size_,
                     [&](const Seat& seat) { return seat.offers + seat.pieces >= offers(); });
}

bool Board::IsAwaited() const {
  return std::any_of(seats_, seats_ + size_,
                     [&](const Seat& seat) { return seat.offers > offers(); });
}

std::string Board::CallOf(int rank) const { return seats_[rank].slots[offers() % 2].call.data(); }

const std::byte* Board::OfferOf(int rank) const {
  const Seat& seat = seats_[rank];
  if (seat.offers < offers()) return seat.first_pieces[offers() - seat.offers - 1].data();
  return seat.slots[offers() % 2].bytes.data();
}

}  // namespace argand::gpusim::nccl
