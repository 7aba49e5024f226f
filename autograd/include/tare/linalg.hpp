// Linear algebra on square matrices a, [..., n, n], whose leading axes are a batch and broadcast.
// 16-bit inputs are computed in f32. Each op throws if a is not square, and an error about a's
// values names the matrix of the batch. A matrix counts as singular if a pivot is exactly 0.
#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// The x with a x = b, by LU with partial pivoting. b is [..., n, k]; or vectors, if it is [n] or
/// has a's shape less the last axis. Throws if a is singular.
Tensor solve(const Tensor& a, const Tensor& b);

/// The inverse. Throws if a is singular. `solve` is faster and more accurate than a product with
/// it.
Tensor inv(const Tensor& a);

/// The determinant, [...]. At a singular matrix it has only a first derivative.
Tensor det(const Tensor& a);

/// log(det(a)), without overflow: NaN if det(a) is negative. For a singular matrix it is
/// -infinity, and its gradient throws.
Tensor logdet(const Tensor& a);

/// A determinant as sign * exp(logabsdet).
struct SignedLogDet {
  Tensor sign;  ///< -1, 0 or 1; a constant.
  Tensor logabsdet;
};

/// The determinant's sign, and the logarithm of its magnitude, which is otherwise as `logdet`.
SignedLogDet slogdet(const Tensor& a);

/// Which Cholesky factor is meant.
struct CholeskyOptions {
  bool upper = false;  ///< U with a = Uᵀ U, in place of L with a = L Lᵀ.
};

/// The triangular factor of a symmetric positive definite matrix. It reads (a + aᵀ) / 2, so its
/// gradient is symmetric. Throws unless that is positive definite.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});

/// The x with a x = b, given `factor` = cholesky(a). b is [..., n, k] or [n]. Throws if the factor
/// has a 0 on its diagonal.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const CholeskyOptions& options = {});

/// Which part of a matrix `solve_triangular` reads.
struct SolveTriangularOptions {
  bool upper = false;
  bool unitriangular = false;  ///< Take the diagonal for ones.
};

/// The x with a x = b for a triangular a, whose other triangle is not read. b is [..., n, k] or
/// [n]. Throws if a has a 0 on its diagonal.
Tensor solve_triangular(const Tensor& a, const Tensor& b,
                        const SolveTriangularOptions& options = {});

}  // namespace tare
