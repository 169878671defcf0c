#pragma once

#include <mlx/mlx.h>

namespace mx = mlx::core;
