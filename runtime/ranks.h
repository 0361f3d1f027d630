// What the ranks of a group settle among themselves between steps. Every rank makes these calls,
// in the same order, and all get the same outcome. Not part of the public interface.
#pragma once

#include <string>

#include "runtime/artifact/artifact.h"
#include "runtime/group.h"

namespace argand {

// Rank 0's value.
absl::StatusOr<std::string> FromFirstRank(Group& group, std::string text);
absl::Status FromFirstRank(Group& group, const absl::Status& outcome);

// The outcome of the lowest rank that failed, under its number.
absl::Status FirstFailure(Group& group, const absl::Status& outcome);

absl::StatusOr<bool> OnAnyRank(Group& group, bool holds);

// Fails with `complaint` unless every rank has the same `text`.
absl::Status CheckSame(Group& group, const std::string& text, const char* complaint);

// `path`, or nothing where rank 0 writes that file for all.
absl::StatusOr<std::string> OwnPath(Group& group, const std::string& path);

// Fails unless all would run the same code on the same types. Initial values may differ.
absl::Status CheckSameProgram(Group& group, const Artifact& artifact, size_t entry);

}  // namespace argand
