// Seeded calls of the norms, over shapes, layouts, dtypes and attributes.
#pragma once

#include "layers/reference.hpp"
#include "support/testing.hpp"

NormCase random_norm_case(Dice& dice);
LrnCase random_lrn_case(Dice& dice);

/// An ordinary call on `x`, which is given with channels second. Group norm has two groups.
NormCase plain_case(kernels::NormKind kind, Layout layout, const Tensor& x);

inline constexpr kernels::NormKind measuring_kinds[] = {
    kernels::NormKind::batch, kernels::NormKind::instance, kernels::NormKind::group,
    kernels::NormKind::layer, kernels::NormKind::rms};
