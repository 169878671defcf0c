# Cross-builds for Apple Silicon on Linux with Debian's LLVM 19. scripts/macos-sysroot.mjs gathers MACOS_SYSROOT.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET arm64-apple-macos14)
set(CMAKE_AR llvm-ar-19)
set(CMAKE_RANLIB llvm-ranlib-19)
set(CMAKE_STRIP llvm-strip-19)
set(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-19)
# CMake looks up the version of macOS before it allows search paths, and finds none here.
set(CMAKE_SHARED_LIBRARY_RUNTIME_CXX_FLAG "-Wl,-rpath,")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MACOS_SYSROOT)

set(CMAKE_CXX_FLAGS_INIT "-nostdinc -isystem ${MACOS_SYSROOT}/c++ -isystem /usr/lib/llvm-19/include/c++/v1 \
-isystem /usr/lib/llvm-19/lib/clang/19/include -isystem ${MACOS_SYSROOT}/include")
# There is no copy of Apple's libc++ to link with, so its symbols are left to the loader, as Node's are.
set(link_flags "-fuse-ld=lld -nostdlib -L${MACOS_SYSROOT} -lSystem -Wl,-undefined,dynamic_lookup")
set(CMAKE_EXE_LINKER_FLAGS_INIT ${link_flags})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${link_flags})
