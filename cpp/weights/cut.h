#pragma once

// How a tensor split gives each rank a part of a matrix.

#include "base/error.h"
#include "weights/stored_matrix.h"

namespace mi::weights {

// Some runs of the `whole` places along an axis.
struct Cut {
  struct Run {
    int first, count;
  };

  Cut(int all = 0) : whole(all), runs{{0, all}} {}
  Cut(int all, std::vector<Run> kept) : whole(all), runs(std::move(kept)) {}

  int size() const;
  bool is_whole() const { return size() == whole; }
  // With `width` places for each of these.
  Cut times(int width) const;
  // Of an axis on which that one follows this one.
  Cut then(const Cut& next) const;

  mx::array of(const mx::array& values, int axis = 0) const;
  // These rows of each block of `whole` rows, and these columns. Neither reads anything else that lies in a file.
  StoredMatrix rows_of(const StoredMatrix& matrix) const;
  StoredMatrix columns_of(const StoredMatrix& matrix) const;

  int whole;
  std::vector<Run> runs;
};

// The model cannot be split over this many ranks. It may be over another number.
class Indivisible : public Error {
 public:
  template <class... Parts>
  explicit Indivisible(const Parts&... parts) : Error(Code::invalid_argument, parts...) {}
};

// Which of some equal parts of every layer a loader reads.
struct Shard {
  int rank = 0, size = 1;

  // Throws Indivisible, which calls them `what`.
  Cut cut(int count, const char* what) const;
};

}  // namespace mi::weights
