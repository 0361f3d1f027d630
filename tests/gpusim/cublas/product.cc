#include "tests/gpusim/cublas/product.h"

#include <bit>
#include <complex>
#include <vector>

#include "support/float16.h"

namespace argand::gpusim::cublas {
namespace {

using library::Access;

Access AccessOf(const Matrix& matrix, Access::Mode mode, int64_t batches) {
  const int size = ElementBytes(matrix.type);
  Access access{matrix.name, mode, matrix.address, static_cast<uint64_t>(size), size};
  for (const Access::Repeat repeat : {Access::Repeat{matrix.rows, matrix.row_stride * size},
                                      Access::Repeat{matrix.columns, matrix.column_stride * size},
                                      Access::Repeat{batches, matrix.batch_stride * size}}) {
    if (repeat.stride == access.bytes) {
      access.bytes *= repeat.count;
    } else {
      access.repeats.push_back(repeat);
    }
  }
  return access;
}

// Keeps the 10 fraction bits that tensor cores read.
float ToTf32(float value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
}
std::complex<float> ToTf32(std::complex<float> z) { return {ToTf32(z.real()), ToTf32(z.imag())}; }

// `T` is the type that sums are kept in.
template <typename T>
T Load(const std::byte* element, cudaDataType type) {
  if (type == CUDA_R_16F) return static_cast<double>(*reinterpret_cast<const Float16*>(element));
  if (type == CUDA_R_16BF) return static_cast<double>(*reinterpret_cast<const BFloat16*>(element));
  return *reinterpret_cast<const T*>(element);
}

template <typename T>
void Store(std::byte* element, cudaDataType type, T value) {
  if (type == CUDA_R_16F) {
    *reinterpret_cast<Float16*>(element) = Float16(std::real(value));
  } else if (type == CUDA_R_16BF) {
    *reinterpret_cast<BFloat16*>(element) = BFloat16(std::real(value));
  } else {
    *reinterpret_cast<T*>(element) = value;
  }
}

int64_t Index(const Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  return batch * matrix.batch_stride + row * matrix.row_stride + column * matrix.column_stride;
}

// One matrix of the batch, dense and column-major.
template <typename T>
std::vector<T> Pack(const Matrix& matrix, const std::byte* data, int64_t batch, bool tf32) {
  const int size = ElementBytes(matrix.type);
  std::vector<T> packed(matrix.rows * matrix.columns);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      T value = Load<T>(data + size * Index(matrix, batch, row, column), matrix.type);
      if constexpr (!std::is_floating_point_v<T>)
        value = matrix.conjugate ? std::conj(value) : value;
      if constexpr (sizeof(std::real(value)) == sizeof(float)) value = tf32 ? ToTf32(value) : value;
      packed[column * matrix.rows + row] = value;
    }
  }
  return packed;
}

template <typename T>
void Multiply(const Product& product, T alpha, T beta, std::span<std::byte* const> data) {
  const Matrix& c = product.c;
  const int size = ElementBytes(c.type);
  const int64_t depth = product.a.columns;
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    const std::vector<T> a = Pack<T>(product.a, data[0], batch, product.tf32);
    const std::vector<T> b = Pack<T>(product.b, data[1], batch, product.tf32);
    for (int64_t column = 0; column < c.columns; ++column) {
      std::vector<T> sums(c.rows);
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = b[column * depth + k];
        for (size_t row = 0; row < sums.size(); ++row)
          sums[row] += a[k * sums.size() + row] * factor;
      }
      for (int64_t row = 0; row < c.rows; ++row) {
        std::byte* element = data[2] + size * Index(c, batch, row, column);
        const T old = beta == T{} ? T{} : beta * Load<T>(element, c.type);
        Store(element, c.type, alpha * sums[row] + old);
      }
    }
  }
}

template <typename T>
T ReadScalar(const char* name, const void* pointer, bool is_half) {
  const size_t size = is_half ? sizeof(Float16) : sizeof(T);
  if (pointer == nullptr || library::IsDeviceMemory(pointer)) {
    Violate(CUBLAS_STATUS_INVALID_VALUE, name, " must point to host memory");
  }
  if (reinterpret_cast<uintptr_t>(pointer) % size != 0) {
    Violate(CUBLAS_STATUS_INVALID_VALUE, name, " is not ", size, "-byte aligned");
  }
  return Load<T>(static_cast<const std::byte*>(pointer), is_half ? CUDA_R_16F : CUDA_R_32F);
}

template <typename T>
void EnqueueAs(const Handle& handle, const std::string& routine, const Product& product) {
  // Host scalars are read during the call, so a graph keeps their values.
  const T alpha = ReadScalar<T>("alpha", product.alpha, product.half_scalars);
  const T beta = ReadScalar<T>("beta", product.beta, product.half_scalars);
  library::Enqueue(
      handle.owner, handle.stream, routine,
      {AccessOf(product.a, Access::kRead, product.batches),
       AccessOf(product.b, Access::kRead, product.batches),
       AccessOf(product.c, beta == T{} ? Access::kWrite : Access::kUpdate, product.batches),
       {"the workspace", Access::kScratch, handle.workspace, 256,
        static_cast<int64_t>(handle.workspace_bytes)}},
      [=](std::span<std::byte* const> data) { Multiply(product, alpha, beta, data); });
}

}  // namespace

int ElementBytes(cudaDataType type) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return 2;
  if (type == CUDA_R_32F) return 4;
  if (type == CUDA_R_64F || type == CUDA_C_32F) return 8;
  return type == CUDA_C_64F ? 16 : 0;
}

void Enqueue(const Handle& handle, const std::string& routine, Product product) {
  if (handle.workspace == nullptr) {
    Violate(CUBLAS_STATUS_INVALID_VALUE,
            "there is no workspace: cublasSetWorkspace must follow every cublasSetStream");
  }
  product.tf32 |= handle.tf32;
  const cudaDataType type = product.c.type;
  if (type == CUDA_R_64F) return EnqueueAs<double>(handle, routine, product);
  if (type == CUDA_C_32F) return EnqueueAs<std::complex<float>>(handle, routine, product);
  if (type == CUDA_C_64F) return EnqueueAs<std::complex<double>>(handle, routine, product);
  EnqueueAs<float>(handle, routine, product);
}

}  // namespace argand::gpusim::cublas
