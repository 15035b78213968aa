# Defines the target NAME::NAME: a backend's C++ entry points, with the runtime and torch.
# Their folders come from CMAKE_PREFIX_PATH: see openreg_sdk.cpp.cmake_prefix_path().
# Torch's own package is not used, because a CUDA build's demands the CUDA toolkit.
set(_name ${CMAKE_FIND_PACKAGE_NAME})
if(TARGET ${_name}::${_name})
  return()
endif()

get_filename_component(_backend "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
find_path(OPENREG_SDK_FOLDER include/openreg/driver.h HINTS ${CMAKE_PREFIX_PATH})
find_path(OPENREG_TORCH_FOLDER lib/libtorch_cpu.so HINTS ${CMAKE_PREFIX_PATH})
if(NOT OPENREG_SDK_FOLDER OR NOT OPENREG_TORCH_FOLDER)
  set(${_name}_FOUND FALSE)
  set(${_name}_NOT_FOUND_MESSAGE
      "torch or the SDK was not found. Set CMAKE_PREFIX_PATH to openreg_sdk.cpp.cmake_prefix_path().")
  return()
endif()
file(GLOB _runtime "${OPENREG_SDK_FOLDER}/_C.*.so")

add_library(${_name}::${_name} INTERFACE IMPORTED)
target_compile_features(${_name}::${_name} INTERFACE cxx_std_20)
target_include_directories(${_name}::${_name} INTERFACE
  "${_backend}/include" "${OPENREG_SDK_FOLDER}/include" "${OPENREG_TORCH_FOLDER}/include")
target_link_libraries(${_name}::${_name} INTERFACE
  "${_backend}/libkernels.so" "${_runtime}"
  "${OPENREG_TORCH_FOLDER}/lib/libtorch_cpu.so" "${OPENREG_TORCH_FOLDER}/lib/libc10.so")
