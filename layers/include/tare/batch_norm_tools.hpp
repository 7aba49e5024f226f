// What is done to a trained model's batch norms.
#pragma once

#include <functional>
#include <tare/conv_layers.hpp>
#include <tare/norm_layers.hpp>

namespace tare {

/// Merges each BatchNorm that follows a Conv1d, Conv2d, Conv3d or Linear in a Sequential, anywhere
/// in `model`, into that layer, and returns how many. Only norms that use running statistics now,
/// in eval mode or frozen, are merged. Each keeps its place and its activation, and has no tensors
/// left. Copies of a Sequential are folded with it, so `clone` a model that is to train on. The
/// layer gets new parameters, which an optimizer made earlier refuses.
int fold_batch_norm(Module& model);

/// The same for one pair in a module of your own, where `norm` takes the layer's output and nothing
/// else does. Throws if they cannot be merged.
void fold_batch_norm(Conv1d& conv, BatchNorm& norm);
void fold_batch_norm(Conv2d& conv, BatchNorm& norm);
void fold_batch_norm(Conv3d& conv, BatchNorm& norm);
void fold_batch_norm(Linear& linear, BatchNorm& norm);

/// Calls `freeze` on every BatchNorm in `model` that has running statistics, and returns how many.
int freeze_batch_norm(Module& model, bool frozen = true);

/// Replaces the running statistics of every BatchNorm in `model`, frozen ones too, with the exact
/// mean and variance of all that it is given while `run` calls the model. Meanwhile the norms use
/// each batch's statistics, and all else is in eval mode. If `run` throws, nothing changes.
void recompute_batch_norm(Module& model, const std::function<void()>& run);

}  // namespace tare
