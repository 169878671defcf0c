#pragma once

#include <napi.h>

#include "tensor/node.h"

namespace mi::binding {

void define_cluster(Napi::Object exports);
void define_decoding(Napi::Object exports);
void define_encoders(Napi::Object exports);
void define_grammars(Napi::Object exports);
void define_models(Napi::Object exports);
void define_sessions(Napi::Object exports);
void define_speech(Napi::Object exports);
void define_tensors(Napi::Object exports);

// {handle, shape, dtype}
Napi::Value from_tensor(Napi::Env env, const tensor::Tensor& tensor);

}  // namespace mi::binding
