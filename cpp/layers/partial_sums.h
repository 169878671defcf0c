#pragma once

#include "layers/layer.h"

namespace mi::layers {

// In a tensor split, a rank has some of a block's heads or columns, and so gets one term of its output.
class PartialSums {
 public:
  // residual + every rank's term.
  mx::array total(const mx::array& term, const std::optional<mx::array>& residual);

  // A feed is being run whose result will be totalled, so those within it need not total theirs.
  bool deferred = false;

 private:
  std::optional<mx::array> last_;
};

// For a feed that gives a term, if the pass has partial sums. It must be linear in any others that it calls.
Feed totalled(Feed feed);

// An RMS norm over the columns of all the ranks, of which x and the gains are this one's.
mx::array normalise_across(PartialSums& sums, const mx::array& x, const ops::Norm& norm);

}  // namespace mi::layers
