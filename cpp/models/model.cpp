#include "models/model.h"

namespace mi::models {

mx::array splice(const mx::array& x, std::span<const Insert> inserts,
                 const std::function<mx::array(const Insert&, const mx::array& rows)>& change) {
  if (inserts.empty()) return x;
  std::vector<mx::array> parts;
  int done = 0;
  for (const Insert& insert : inserts) {
    const int count = insert.features[0].shape(0);
    if (insert.first > done) parts.push_back(ops::rows_of(x, done, insert.first - done));
    parts.push_back(mx::astype(change(insert, ops::rows_of(x, insert.first, count)), x.dtype()));
    done = insert.first + count;
  }
  if (done < x.shape(0)) parts.push_back(ops::rows_of(x, done, x.shape(0) - done));
  return mx::concatenate(std::move(parts), 0);
}

}  // namespace mi::models
