#include "ops/collective.h"

#include <atomic>

#include "base/error.h"

namespace mi::ops::collective {
namespace {

std::atomic<size_t> exchanges{0}, exchanged_bytes{0};
// Never destroyed, since that would wait for threads that may be waiting for a peer.
const mx::distributed::Group* joined = nullptr;

const mx::distributed::Group& group() {
  if (!joined) throw Error(Code::internal, "This process has not joined a cluster.");
  return *joined;
}

mx::array counted(mx::array x) {
  ++exchanges;
  exchanged_bytes += x.nbytes();
  return x;
}

}  // namespace

void join_group(const std::string& transport) {
  if (!mx::distributed::is_available(transport)) {
    throw Error(Code::unsupported, "The transport \"", transport,
                "\" is not available in this machine's MLX. Leave out transport, to use TCP.");
  }
  joined = new mx::distributed::Group(mx::distributed::init(true, transport));
}

int rank() { return group().rank(); }
int size() { return group().size(); }

mx::array sum(const mx::array& x) { return counted(mx::distributed::all_sum(x, group())); }

mx::array gather(const mx::array& x) { return counted(mx::distributed::all_gather(x, group())); }

mx::array send_to_next(const mx::array& x) { return counted(mx::distributed::send(x, (rank() + 1) % size(), group())); }

mx::array receive_from_previous(mx::Shape shape, mx::Dtype dtype) {
  return counted(mx::distributed::recv(std::move(shape), dtype, (rank() + size() - 1) % size(), group()));
}

Traffic traffic() { return {exchanges, exchanged_bytes}; }

}  // namespace mi::ops::collective
