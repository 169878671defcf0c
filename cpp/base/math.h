#pragma once

namespace mi {

template <class T, class U>
constexpr T ceil_div(T value, U step) {
  return (value + T(step) - 1) / T(step);
}

template <class T, class U>
constexpr T round_up(T value, U step) {
  return ceil_div(value, step) * T(step);
}

}  // namespace mi
