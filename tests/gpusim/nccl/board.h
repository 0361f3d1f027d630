// Memory that a communicator's ranks share, whether they are threads or processes of one machine.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace argand::gpusim::nccl {

// Each rank pins its offers to the board, and reads the others' once all are there.
class Board {
 public:
  static constexpr int kMaxRanks = 8;
  static constexpr size_t kMaxOfferBytes = size_t{256} << 20;

  static constexpr size_t kFirstPieceBytes = 8;

  enum class Presence : int { kAwaited, kPresent, kLeft, kAborted, kDied };

  // Makes an empty board, and names it.
  static ncclUniqueId NewId();

  // Takes a seat, without waiting for the others.
  Board(const ncclUniqueId& id, int rank, int size, int gpu);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  int rank() const { return rank_; }
  int size() const { return size_; }

  bool HaveAllJoined() const;
  // Once all have joined: they agree on their number, and no two have the same GPU.
  void CheckSeats() const;
  Presence PresenceOf(int rank) const;
  void Leave(Presence how);

  // For a first collective, which blocks until all ranks have come to theirs.
  void Connect();
  bool HaveAllConnected() const;

  // `call` describes the collective. The rank's previous one must have finished.
  void Offer(const std::string& call, std::span<const std::byte> bytes);
  bool HaveAllOffered() const;
  // An aborted rank waits for nobody, but may still send the first piece of each offer.
  void OfferFirstPiece(std::span<const std::byte> bytes);
  bool HaveAllOfferedAPiece() const;
  // Whether another rank waits for an offer that this one has not made.
  bool IsAwaited() const;
  // Once all have offered, these describe the latest collective. OfferOf also gives a first piece.
  std::string CallOf(int rank) const;
  const std::byte* OfferOf(int rank) const;

 private:
  struct Seat;

  int64_t offers() const;

  const ncclUniqueId id_;
  const int rank_;
  const int size_;
  int file_;
  Seat* seats_;
};

}  // namespace argand::gpusim::nccl
