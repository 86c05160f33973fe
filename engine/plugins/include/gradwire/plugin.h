// The interface between Gradwire and a device. It is C99, and needs no other file of Gradwire's.
//
// A plugin is a shared library that exports GwGetPluginApi. Gradwire calls one device from one
// thread, one call at a time. Nothing that a call is given outlasts it, but for the device's own
// objects.
//
// Every struct starts with its size, and only ever grows at its end. Whoever reads a field that
// came after version 1 first checks that the struct is long enough to have it. GW_PLUGIN_ABI
// changes only if that is not enough.

#ifndef GRADWIRE_PLUGIN_H
#define GRADWIRE_PLUGIN_H

// NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GW_PLUGIN_ABI 1

// The domain of Gradwire's own element-wise operators, such as Swish and SwishSlope. Their operands
// broadcast as in NumPy. A device is offered each one whole, and if it declines, spelled out in
// ONNX's operators.
#define GW_PRIMITIVE_DOMAIN "ai.gradwire.primitive"

// The plugin defines these three.
typedef struct GwDevice GwDevice;
typedef struct GwExecutable GwExecutable;
typedef struct GwBuffer GwBuffer;

typedef int32_t GwStatus;
enum {
  GW_OK = 0,
  GW_FAILED = 1,
  GW_UNSUPPORTED = 2,  // From `takes` or `compile`: the work goes to the CPU.
  GW_OUT_OF_MEMORY = 3,
  GW_PENDING = 4  // From `wait`.
};

// Where a call says why it did not give GW_OK.
typedef struct GwError {
  size_t struct_size;
  char* message;  // For text that ends in a NUL.
  size_t capacity;
} GwError;

// As ONNX's TensorProto.DataType numbers them.
enum { GW_FLOAT32 = 1, GW_INT32 = 6, GW_INT64 = 7, GW_BOOL = 9, GW_FLOAT16 = 10, GW_FLOAT64 = 11 };

// Elements are dense, row-major and little-endian. No tensor is empty.
typedef struct GwTensorType {
  size_t struct_size;
  int32_t dtype;
  size_t rank;
  const int64_t* shape;
  size_t bytes;
} GwTensorType;

typedef struct GwOptions {
  size_t struct_size;
  size_t count;
  const char* const* keys;
  const char* const* values;
} GwOptions;

enum {
  // For Evaluate, weights come as initializers, and each version is compiled anew.
  GW_WANTS_CONSTANT_WEIGHTS = 1
};

// It comes zeroed, but for its size.
typedef struct GwDeviceInfo {
  size_t struct_size;
  const char* description;  // For people. It lasts as long as the device.
  uint64_t dtypes;          // Has the bit 1 << dtype for each that its buffers can hold.
  size_t alignment;         // A power of two. Every buffer's size is rounded up to it.
  uint64_t memory_bytes;    // For all buffers together. 0 for no limit.
  uint32_t max_operations;  // In one program, each as `takes` saw it. 0 for no limit.
  uint32_t flags;
} GwDeviceInfo;

// A computation with static shapes.
typedef struct GwProgram {
  size_t struct_size;
  // A serialised ONNX ModelProto of opset 18. Each output comes from an Identity node at its end.
  const void* onnx;
  size_t onnx_bytes;
  // The operators of its other nodes, in order: "Relu", "ai.gradwire.primitive.Swish".
  size_t operator_count;
  const char* const* operators;
  // In the model's order.
  size_t input_count;
  const GwTensorType* const* inputs;
  size_t output_count;
  const GwTensorType* const* outputs;
  // Unless this is 1, float32 must not be computed in fewer bits.
  int32_t allow_float16;
} GwProgram;

typedef struct GwPluginApi {
  size_t struct_size;
  uint32_t abi;  // GW_PLUGIN_ABI

  // An option that the plugin does not know is an error.
  GwStatus (*open)(const GwOptions* options, GwDevice** device, GwError* error);
  void (*close)(GwDevice* device);
  void (*describe)(GwDevice* device, GwDeviceInfo* info);

  // Whether the device would run this program of one operation. If not, the error says why.
  GwStatus (*takes)(GwDevice* device, const GwProgram* program, GwError* error);
  // The program joins operations that the device has said it takes.
  GwStatus (*compile)(GwDevice* device, const GwProgram* program, GwExecutable** executable,
                      GwError* error);
  void (*release_executable)(GwDevice* device, GwExecutable* executable);

  GwStatus (*allocate)(GwDevice* device, size_t bytes, GwBuffer** buffer, GwError* error);
  void (*release_buffer)(GwDevice* device, GwBuffer* buffer);
  // Both have finished when they return. They move the first `bytes` of the buffer, which need not
  // be a multiple of the alignment.
  GwStatus (*copy_in)(GwDevice* device, GwBuffer* to, const void* from, size_t bytes,
                      GwError* error);
  GwStatus (*copy_out)(GwDevice* device, void* to, GwBuffer* from, size_t bytes, GwError* error);

  // Starts a run, with a buffer for each input and output. It must leave the inputs as they are. No
  // output is also an input. If this gives GW_OK, only `wait` is called until the run has ended.
  GwStatus (*launch)(GwDevice* device, GwExecutable* executable, GwBuffer* const* inputs,
                     GwBuffer* const* outputs, GwError* error);
  // How that run ended, or GW_PENDING if it still has not after about this long.
  GwStatus (*wait)(GwDevice* device, uint32_t milliseconds, GwError* error);
} GwPluginApi;

// The table lasts as long as the library is loaded.
__attribute__((visibility("default"))) const GwPluginApi* GwGetPluginApi(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming)

#endif
