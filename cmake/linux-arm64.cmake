# Cross-builds for 64-bit Arm Linux with Debian's g++-aarch64-linux-gnu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# GCC notes an ABI change of its version 10 wherever a pair of floats is passed.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
