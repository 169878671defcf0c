cmake_minimum_required(VERSION 3.20)
set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "The oldest macOS that MLX runs on")
project(mlx_inference LANGUAGES CXX)

set(MLX_ROOT "" CACHE PATH "The mlx folder of an unpacked wheel, as scripts/fetch-mlx.mjs makes it")
set(XGRAMMAR_ROOT "" CACHE PATH "XGrammar's unpacked sdist, as scripts/fetch-xgrammar.mjs makes it")
set(XGRAMMAR_OPTIONS "" CACHE STRING "More options for compiling XGrammar")
option(MI_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Only the host's number crunching gains from -O3, and the rest builds sooner without.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# With contraction, the compiler could round the same expression differently in two copies of a kernel.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno $<$<BOOL:${MI_WERROR}>:-Werror>)

# Compiles the files of each folder as one, in a third of the time. So names in anonymous namespaces must differ within
# a folder.
function(compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

find_program(CCACHE ccache)
if(CCACHE)
  # Without these settings ccache passes over whatever uses a precompiled header, and shares nothing among clones.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR}
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

# The wheels' own CMake files are not used: the Mac one hard-codes the path of Xcode.
set(MLX_LIBRARY ${MLX_ROOT}/lib/libmlx${CMAKE_SHARED_LIBRARY_SUFFIX})
if(NOT EXISTS ${MLX_LIBRARY})
  message(FATAL_ERROR "MLX_ROOT does not hold MLX. Run `npm run compile`, which fetches it and calls CMake.")
endif()
add_library(mlx SHARED IMPORTED)
set_target_properties(mlx PROPERTIES IMPORTED_LOCATION ${MLX_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${MLX_ROOT}/include)
if(NOT APPLE)
  # What MLX itself needs, NVIDIA's libraries above all, may be absent from the machine that builds.
  target_link_options(mlx INTERFACE -Wl,--allow-shlib-undefined)
endif()

# XGrammar's own CMake file insists on link-time optimisation, and lets it print. cpp/grammar/grammar.cpp takes its messages.
file(GLOB xgrammar_sources ${XGRAMMAR_ROOT}/cpp/*.cc ${XGRAMMAR_ROOT}/cpp/converter_ext/*.cc ${XGRAMMAR_ROOT}/cpp/support/*.cc)
add_library(xgrammar STATIC ${xgrammar_sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17)
target_include_directories(xgrammar SYSTEM PUBLIC
  ${XGRAMMAR_ROOT}/include ${XGRAMMAR_ROOT}/3rdparty/dlpack/include ${XGRAMMAR_ROOT}/3rdparty/picojson)
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0)
target_compile_options(xgrammar PRIVATE -w -ffile-prefix-map=${XGRAMMAR_ROOT}=xgrammar ${XGRAMMAR_OPTIONS})
# Only the parts that run for each token and each entry of the vocabulary are worth optimising.
set(xgrammar_cold ${xgrammar_sources})
list(FILTER xgrammar_cold INCLUDE REGEX "/(converter_ext/.*|.*_converter|compiled_grammar|grammar_printer|testing)\\.cc$")
set_source_files_properties(${xgrammar_cold} PROPERTIES COMPILE_OPTIONS -O0)

add_library(cpu OBJECT)
file(GLOB cpu_sources CONFIGURE_DEPENDS cpp/cpu/*.cpp)
target_sources(cpu PRIVATE ${cpu_sources})
compile_together(cpu ${cpu_sources})
target_include_directories(cpu PRIVATE cpp)
target_compile_options(cpu PRIVATE -O3)

file(GLOB core_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
list(REMOVE_ITEM core_sources ${cpu_sources})
add_library(core STATIC ${core_sources} $<TARGET_OBJECTS:cpu>)
compile_together(core ${core_sources})
target_include_directories(core PUBLIC cpp . PRIVATE ${CMAKE_BINARY_DIR}/generated)
target_precompile_headers(core PRIVATE cpp/base/mlx.h cpp/base/error.h)
find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC mlx xgrammar Threads::Threads)

# The GPU kernels are compiled at run time, from their text.
file(GLOB kernel_files RELATIVE ${CMAKE_SOURCE_DIR} CONFIGURE_DEPENDS metal/* cuda/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
foreach(name ${kernel_files})
  file(READ ${name} text)
  string(APPEND kernel_texts "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/kernel_files.inc CONTENT "@kernel_texts@" @ONLY)

set_source_files_properties(cpp/speech/alignment.cpp cpp/speech/mel.cpp cpp/speech/vad.cpp
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

# The kernels are compiled once for each instruction set. cpp/cpu/levels.cpp picks one at run time.
function(add_kernels name table)
  string(TOUPPER ${name} upper)
  add_library(kernels_${name} OBJECT cpp/cpu/kernels/table.cpp)
  target_include_directories(kernels_${name} PRIVATE cpp)
  target_compile_definitions(kernels_${name} PRIVATE MI_SIMD_${upper} MI_KERNELS=${table} MI_KERNELS_NAME="${name}")
  target_compile_options(kernels_${name} PRIVATE -O3 -falign-loops=64 ${ARGN})
  target_sources(core PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

add_kernels(portable kPortable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 kAvx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512bw kAvx512Bw -mfma -mf16c -mavx512bw -mavx512dq -mavx512vl)
  add_kernels(avx512 kAvx512 -mfma -mf16c -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(APPLE)
  add_kernels(neon kNeon)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon kNeon -march=armv8.2-a+dotprod)
endif()

# cmake-js names the folders of Node-API's headers. Without it, only the core and its tests are built.
if(CMAKE_JS_INC)
  file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cpp)
  add_library(mlx_inference MODULE ${binding_sources})
  compile_together(mlx_inference ${binding_sources})
  set_target_properties(mlx_inference PROPERTIES PREFIX "" SUFFIX .node)
  target_include_directories(mlx_inference SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_compile_definitions(mlx_inference PRIVATE
    NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_API_NO_EXTERNAL_BUFFERS_ALLOWED NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_precompile_headers(mlx_inference PRIVATE cpp/base/mlx.h <napi.h>)
  target_link_libraries(mlx_inference PRIVATE core)
  if(APPLE)
    target_link_options(mlx_inference PRIVATE LINKER:-undefined,dynamic_lookup)
  else()
    # Node unloads an addon with the last worker that used it, but the engine thread lives on.
    target_link_options(mlx_inference PRIVATE LINKER:-z,nodelete)
  endif()
  # A prebuild keeps the wheel's layout beside the addon, since MLX finds its own files from where its library is.
  # Opened through a link in the CUDA runtime's folder, any build finds that MLX in the same way.
  set(beside $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/mlx/lib)
  set_target_properties(mlx_inference PROPERTIES INSTALL_RPATH ${beside} BUILD_RPATH ${beside})
  install(TARGETS mlx_inference DESTINATION .)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS test/cpp/*.cpp)
add_executable(core_tests EXCLUDE_FROM_ALL ${test_sources})
set_target_properties(core_tests PROPERTIES UNITY_BUILD ON)
target_precompile_headers(core_tests PRIVATE test/cpp/check.h)
target_link_libraries(core_tests PRIVATE core ${CMAKE_DL_LIBS})
